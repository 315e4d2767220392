// Suggested rules: the choice between YAML, the command line and Python, and the buttons that copy them.

function showRulesAs(form) {
  document.body.dataset.form = form;
  for (const button of document.querySelectorAll(".forms button")) {
    button.ariaPressed = button.value === form;
  }
}

// The clipboard API is not allowed in a sandboxed page. Where this fails too, the rule is left selected.
function copyRule(button) {
  const rule = button.closest(".rule-box").querySelector(`[data-form="${document.body.dataset.form}"]`);
  getSelection().selectAllChildren(rule);
  if (document.execCommand("copy")) {
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  }
}

for (const buttons of document.querySelectorAll(".rule-buttons")) {
  buttons.hidden = false;
  buttons.querySelector(".copy").addEventListener("click", (event) => copyRule(event.target));
  for (const button of buttons.querySelectorAll(".forms button")) {
    button.addEventListener("click", () => showRulesAs(button.value));
  }
}
showRulesAs("YAML");
