// The address holds the reader's place, so that a link, Reload and Back all lead to it.

const FIELDS = ["group", "tasks", "episodes", "search", "open", "beside", "sort"];
const place = {};
const groupOf = (key) => data.groups.find((group) => group.key === key);

/** An address names a task by its id, which outlasts its position. */
const nameInAddress = ({ group, task, trial }) => `${group.key}/${taskOf(group, task).id}/${trial}`;

function cellNamed(name) {
  const [, key, id, trial] = name.match(/^([^/]+)\/(.*)\/(\d+)$/s) ?? [];
  const group = groupOf(key);
  const task = group?.tasks.findIndex((at) => data.tasks[at].id === id);
  return group?.cells[task]?.[trial] >= 0 ? { group, task, trial: Number(trial) } : null;
}

function placeIn(hash) {
  const given = new URLSearchParams(hash.slice(1));
  return Object.fromEntries(FIELDS.map((name) => [name, given.get(name) ?? ""]));
}

function go(changes, replace = false) {
  const fields = Object.entries({ ...place, ...changes }).filter(([, value]) => value);
  history[replace ? "replaceState" : "pushState"](null, "", `#${new URLSearchParams(fields)}`);
  return follow();
}

async function follow() {
  Object.assign(place, placeIn(location.hash));
  sortBoard();
  await showGrid();
  await showReader();
}

addEventListener("popstate", follow);
// A browser restores its controls after the scripts have run, and the address must win.
addEventListener("pageshow", follow);
document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const section = byId(link.hash.slice(1));
  if (section) return section.scrollIntoView();
  const { open, beside, ...filters } = placeIn(link.hash);
  await go(open ? { open, beside } : { ...filters, sort: place.sort });
  if (!open) byId("episodes").scrollIntoView();
});
