"""The operators' parameters stay in step with the job specs, so that every new setting reaches them."""

import inspect
import re
from typing import Any, get_args

import pytest
from airflow.sdk import XComArg

from airflow_provider_megadiff import (
    CompactJob,
    CompareJob,
    EncryptStep,
    IngestJob,
    ReconcileJob,
    TagStep,
    ValidateStep,
    operators,
)
from airflow_provider_megadiff.spec.repair import RepairOptions

ONLY_FOR_A_VERDICT = {"allow_empty", "count_only", "max_differing_rows", "max_differing_share", "recheck"}
JOB_FILE = {"job", "variables"}
AROUND_ONE_STEP = IngestJob.model_fields.keys() - {"steps", "units"}
SETTINGS = {
    "CompareOperator": CompareJob.model_fields.keys() | JOB_FILE | {"fail_on_difference"},
    "RepairOperator": (CompareJob.model_fields.keys() - ONLY_FOR_A_VERDICT)
    | RepairOptions.model_fields.keys()
    | JOB_FILE
    | {"fail_on_remaining"},
    "ReconcileOperator": ReconcileJob.model_fields.keys() | JOB_FILE | {"fail_on_difference"},
    "CompactOperator": set(CompactJob.model_fields),
    "IngestOperator": IngestJob.model_fields.keys() | JOB_FILE,
    "TransformOperator": IngestJob.model_fields.keys() | JOB_FILE,
    "EncryptOperator": AROUND_ONE_STEP | (EncryptStep.model_fields.keys() - {"type"}),
    "TagOperator": AROUND_ONE_STEP | (TagStep.model_fields.keys() - {"type"}),
    "ValidateOperator": AROUND_ONE_STEP | (ValidateStep.model_fields.keys() - {"type"}),
}


@pytest.fixture(params=sorted(set(operators.__all__) - {"CleanupOperator"}))
def operator(request):
    return getattr(operators, request.param)


def parameters(operator):
    found = inspect.signature(operator.__init__).parameters
    return {name: parameter for name, parameter in found.items() if name not in ("self", "kwargs")}


def test_every_setting_is_a_templated_parameter(operator):
    assert set(parameters(operator)) == set(operator.template_fields) == SETTINGS[operator.__name__]


def test_every_parameter_is_keyword_only_and_typed_to_take_templates(operator):
    for name, parameter in parameters(operator).items():
        types = get_args(parameter.annotation)
        assert parameter.kind is parameter.KEYWORD_ONLY, name
        assert {str, XComArg} <= set(types), name
        assert Any not in types, name


def test_every_parameter_is_described(operator):
    defining_class = next(base for base in operator.__mro__ if ":param" in (base.__doc__ or ""))
    assert re.findall(r":param (\w+): \S", defining_class.__doc__) == list(parameters(operator))


@pytest.mark.parametrize("through_default_args", [False, True])
def test_every_argument_is_stored_under_its_own_name(operator, through_default_args):
    arguments = {name: f"the {name}" for name in parameters(operator)}
    task = operator(task_id="task", **({"default_args": arguments} if through_default_args else arguments))
    assert {name: getattr(task, name) for name in arguments} == arguments
