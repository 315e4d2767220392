"""Read what tries left in the work folder. A path always comes from the database, and never from a request."""

from collections.abc import Iterable
from functools import cached_property
from itertools import islice

from airflow_provider_megadiff.errors import MegadiffError
from airflow_provider_megadiff.fs.paths import FilePath, locate
from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.jobs.history.records import CAUSE, read_record
from airflow_provider_megadiff.operators.settings import report_location, reports_location
from airflow_provider_megadiff.runtime.concurrency import map_at_once
from airflow_provider_megadiff.spec.result_files import REPORT_FILE, SUMMARY_FILE, TABLES_FOLDER
from airflow_provider_megadiff.ui.tries import Try

_MAX_READS = 500


class WorkFolder:
    """The work folder, for one request. Its connection is looked up once, and only if a file is needed."""

    @cached_property
    def _reports(self) -> FilePath:
        return locate(*reports_location(), resolve)

    def locate(self, attempt: Try) -> FilePath:
        """Return a try's folder."""
        location = report_location(attempt.dag_id, attempt.run_id, attempt.task_id, attempt.map_index, attempt.id)
        return self._reports / location.path.removeprefix(f"{reports_location().path}/")

    def has_report(self, attempt: Try) -> bool:
        """Tell whether a try has a whole report. Its summary is written last."""
        return all((self.locate(attempt) / name).exists() for name in (SUMMARY_FILE, REPORT_FILE))

    def read_report(self, attempt: Try, table: str | None) -> bytes | None:
        """Read a try's report, or that of one of its tables. Return None if it has no such table."""
        folders = [self.locate(attempt)]
        if table is not None:
            folders = [folder for folder in (folders[0] / TABLES_FOLDER).list() if folder.name == table]
        reports = (folder / REPORT_FILE for folder in folders)
        return next((report.read_bytes() for report in reports if report.exists()), None)

    def read_cause(self, attempt: Try) -> str | None:
        """Return why a try failed to run, if it said so."""
        file = self.locate(attempt) / CAUSE
        return file.read_bytes().decode(errors="replace") if file.exists() else None

    def load_records(self, tries: Iterable[Try]) -> str | None:
        """Read the records that XCom lacks, of as many tries as keeps a page quick. Return the first problem."""
        wanted = list(islice((attempt for attempt in tries if attempt.has_ended and not attempt.record), _MAX_READS))
        try:
            folders = [self.locate(attempt) for attempt in wanted]
        except MegadiffError as error:
            return str(error)
        problems = map_at_once(lambda pair: _load_record(*pair), zip(wanted, folders, strict=True))
        return next(filter(None, problems), None)


def _load_record(attempt: Try, folder: FilePath) -> str | None:
    try:
        attempt.record = read_record(folder, attempt.id)
    except MegadiffError as error:
        return str(error)
    return None
