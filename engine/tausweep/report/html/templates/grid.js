// The task × trial grid, its filters, its search and its keys.

const CELLS_AT_ONCE = 5000;
const grid = { room: CELLS_AT_ONCE, drawn: null, rows: [], query: parsed(""), hits: new Set() };
const currentGroup = () => groupOf(place.group) ?? data.groups[0];

/** "7" and "task 7" name a task, if there is one. Anything in quotes is text to find. */
function parsed(typed) {
  const text = typed.trim().toLowerCase();
  const ids = [text, text.replace(/^task\s+/, "")];
  const task = text && data.tasks.find(({ id }) => ids.includes(id.toLowerCase()));
  return task ? { id: task.id, text: "" } : { text: text.replace(/^"(.+)"$/, "$1") };
}

async function showGrid() {
  byId("group").value = currentGroup().key;
  byId("outcome").value = place.tasks;
  byId("tag").value = place.episodes;
  if (document.activeElement !== byId("search") || !typing) byId("search").value = place.search;
  const wanted = JSON.stringify([currentGroup().key, place.tasks, place.episodes, place.search]);
  if (wanted === grid.drawn) return;
  grid.drawn = wanted;
  const query = parsed(place.search);
  let hits = query.text ? grid.hits : new Set();
  if (query.text && query.text !== grid.query.text) {
    byId("grid").replaceChildren();
    byId("grid").ariaBusy = "true";
    byId("shown").textContent = "Searching…";
    try {
      hits = new Set(await conversationsWith(query.text));
    } catch (error) {
      if (wanted !== grid.drawn) return;
      byId("shown").textContent = `The search failed. ${error.message}`;
      byId("grid").ariaBusy = grid.drawn = null;
      return;
    }
    if (wanted !== grid.drawn) return;
  }
  Object.assign(grid, { query, hits, room: CELLS_AT_ONCE });
  grid.rows = keptRows();
  draw();
}

async function conversationsWith(text) {
  if (data.served) return ask(`search?text=${encodeURIComponent(text)}`);
  const holds = (field) => field?.toLowerCase().includes(text);
  const says = (each) =>
    holds(each.content) || each.tool_calls?.some((call) => holds(call.name) || holds(call.arguments));
  return Object.keys(data.episodes).filter((name) => data.episodes[name].messages.some(says));
}

function outcomeOf(kinds) {
  const results = new Set(kinds.filter((kind) => kind >= 0).map(passed));
  if (results.size !== 1) return results.size ? "flaky" : "none";
  return results.has(true) ? "pass" : "fail";
}

const tagsOf = (kind) => (kind < 0 ? ["not scored"] : [passed(kind) ? "passed" : "failed", ...data.kinds[kind].tags]);

/** The tasks that the filters keep. A search covers every group, the chosen one first. */
function keptRows() {
  const { id, text } = grid.query;
  const groups = new Set([currentGroup(), ...(id || text ? data.groups : [])]);
  const row = (group, kinds, task) => {
    const stored = taskOf(group, task);
    if ((place.tasks && outcomeOf(kinds) !== place.tasks) || (id && stored.id !== id)) return [];
    const tagged = kinds.map((kind) => !place.episodes || tagsOf(kind).includes(place.episodes));
    const lit = tagged.map((has, trial) => has && (!text || grid.hits.has(episodeName(group, task, trial))));
    const named = text && `${stored.id}\n${stored.instruction}`.toLowerCase().includes(text);
    return (named ? tagged : lit).includes(true) ? [{ group, task, lit, named }] : [];
  };
  return [...groups].flatMap((group) => group.cells.flatMap((kinds, task) => row(group, kinds, task)));
}

function draw() {
  let room = grid.room;
  const drawn = grid.rows.filter(({ lit }) => (room -= lit.length) + lit.length > 0);
  const sections = [...new Set(drawn.map(({ group }) => group))].flatMap((group) => {
    const own = drawn.filter((row) => row.group === group);
    const longest = Math.max(...own.map(({ task }) => taskOf(group, task).id.length), 2);
    const rows = make(longest > 24 ? "div.tasks.long" : "div.tasks", own.map(taskRow));
    rows.style.setProperty("--name", `${Math.min(longest, 120) + 0.5}ch`);
    rows.style.setProperty("--trials", own[0].lit.length);
    return place.search && data.groups.length > 1 ? [make("h3", group.title), rows] : [rows];
  });
  byId("grid").replaceChildren(...sections);
  byId("grid").ariaBusy = null;
  byId("grid").querySelector("button")?.setAttribute("tabindex", 0);
  byId("more").hidden = drawn.length === grid.rows.length;
  byId("shown").textContent = found() + (byId("more").hidden ? "" : ` The first ${drawn.length} tasks are drawn.`);
}

function found() {
  const { id, text } = grid.query;
  if (id) return `Task ${id}, in ${count(grid.rows.length, "group")}. Put it in quotes to search for that text.`;
  if (!text) return `${grid.rows.length} of ${count(currentGroup().cells.length, "task")}.`;
  const episodes = grid.rows.reduce((sum, { lit }) => sum + lit.filter(Boolean).length, 0);
  const named = new Set(grid.rows.filter((row) => row.named).map(({ group, task }) => group.tasks[task])).size;
  return [
    `Found in ${count(episodes, "episode")}${data.groups.length > 1 ? ", over all setups" : ""}.`,
    named && `It is in the name or instruction of ${count(named, "task")}.`,
    data.sampled && "Only this file's sample was searched: tausweep view searches every conversation.",
  ].filter(Boolean).join(" ");
}

function taskRow({ group, task, lit, named }) {
  const { id } = taskOf(group, task);
  const cells = group.cells[task].map((kind, trial) => {
    const cell = make(kind < 0 ? "i.cell" : `button.cell.${passed(kind) ? "pass" : "fail"}`);
    const absent = kind >= 0 && !readable(group, task, trial);
    cell.title = `Task ${id}, trial ${trial}: ${tagsOf(kind).join(", ")}${absent ? "; not in this file" : ""}`;
    cell.classList.toggle("dim", !lit[trial]);
    cell.classList.toggle("absent", absent);
    if (kind >= 0) {
      Object.assign(cell, { tabIndex: -1, ariaLabel: cell.title });
      cell.onclick = () => go({ open: nameInAddress({ group, task, trial }), beside: "" });
    }
    return cell;
  });
  return make("div.task", make("span.name", named ? make("mark", id) : id), make("div", cells));
}

/** The grid is one stop of the Tab key. Left and right go by trial, up and down by task. */
function neighbour(cell, key) {
  const all = [...byId("grid").querySelectorAll("button")];
  const at = all.indexOf(cell);
  const step = { ArrowUp: "previousElementSibling", ArrowDown: "nextElementSibling" }[key];
  if (!step) return all[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: all.length - 1 }[key]];
  let row = cell.closest(".task")[step];
  while (row && !row.querySelector("button")) row = row[step];
  const below = row?.lastChild.children[[...cell.parentNode.children].indexOf(cell)];
  return below?.matches("button") ? below : row?.querySelector("button");
}

byId("grid").addEventListener("keydown", (event) => {
  const next = neighbour(event.target, event.key);
  if (next) event.preventDefault();
  next?.focus();
});
byId("grid").addEventListener("focusin", ({ target }) => {
  byId("grid").querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
  target.tabIndex = 0;
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input") || byId("reader").open) return;
  event.preventDefault();
  byId("search").focus();
});

let typing;
byId("search").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(() => {
    typing = null;
    // A search takes one step of the browser's history, however many keys it took.
    go({ search: byId("search").value }, Boolean(place.search && byId("search").value));
  }, 150);
};
byId("more").onclick = () => {
  grid.room += CELLS_AT_ONCE;
  draw();
};
for (const [id, name] of [["group", "group"], ["outcome", "tasks"], ["tag", "episodes"]]) {
  byId(id).onchange = () => go({ [name]: byId(id).value });
}
const allTags = [...new Set(data.kinds.flatMap((kind) => kind.tags))].sort();
byId("tag").append(...["failed", "passed", ...allTags].map((tag) => new Option(tag, tag)));
byId("group").append(...data.groups.map((group) => new Option(group.title, group.key)));
