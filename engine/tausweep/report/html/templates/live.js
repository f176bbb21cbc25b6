// Starting the page, and following a run that a viewer serves.

const folds = [...document.querySelectorAll("main details")];
const foldName = (fold) => fold.firstElementChild.textContent;
const began = performance.now();

async function watch() {
  const asked = performance.now();
  try {
    const { stamp, state } = await ask("progress");
    const stale = stamp !== data.stamp;
    // A page that is slow to make is made less often, and never while someone reads or types.
    const wait = byId("reader").open || document.activeElement.matches("input, select") || asked < 3 * began;
    if (stale && !wait) {
      history.replaceState({ open: folds.filter((fold) => fold.open).map(foldName) }, "");
      return location.reload();
    }
    byId("live").textContent = stale
      ? `${state} There are newer results, which will load shortly.`
      : `${state} As of ${new Date().toLocaleTimeString()}.`;
  } catch (error) {
    byId("live").textContent = error.message;
  }
  setTimeout(watch, Math.max(1000, 10 * (performance.now() - asked)));
}

if (history.state?.open) for (const fold of folds) fold.open = history.state.open.includes(foldName(fold));
follow().then(() => {
  const arrived = performance.getEntriesByType("navigation")[0]?.type === "navigate";
  const filtered = place.group || place.tasks || place.episodes || place.search;
  if (arrived && filtered) byId("episodes").scrollIntoView();
});
if (data.served) watch();
