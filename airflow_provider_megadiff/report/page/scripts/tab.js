// Airflow never reloads a tab. This asks its API server for the current try, and reloads when that or its state changes.
const tab = document.getElementById("tab");
async function checkState() {
  if (document.hidden) return;
  const response = await fetch(tab.dataset.stateUrl, { signal: AbortSignal.timeout(20000) }).catch(() => null);
  document.getElementById("offline").hidden = Boolean(response?.ok);
  if (response?.ok && (await response.text()) !== tab.dataset.state) location.reload();
}
(function keepChecking() {
  setTimeout(() => checkState().finally(keepChecking), 2000);
})();
document.addEventListener("visibilitychange", checkState);
