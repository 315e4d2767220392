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

// The report's frame has no origin, so a link that it followed by itself would go without the user's cookie.
// It names the table instead, and this page opens that table's report.
const frame = document.querySelector("iframe");
const wholeReport = frame?.src;
addEventListener("message", ({ source, data }) => {
  if (frame && source === frame.contentWindow && typeof data?.table === "string") {
    frame.contentWindow.location.href = new URL(`tables/${encodeURIComponent(data.table)}/report.html`, wholeReport);
  }
});
