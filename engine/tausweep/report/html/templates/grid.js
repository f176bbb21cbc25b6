// The task × trial grid, its filters and its keys.

const CELLS_AT_ONCE = 5000;
const state = { room: CELLS_AT_ONCE, text: "", hits: new Set(), searches: 0 };
const currentGroup = () => data.groups[byId("group").selectedIndex];

function chooseGroup() {
  const kinds = [...new Set(currentGroup().cells.flat())].filter((kind) => kind >= 0);
  const tags = [...new Set(kinds.flatMap((kind) => data.kinds[kind].tags))].sort();
  byId("tag").replaceChildren(new Option("All", ""), ...tags.map((tag) => new Option(tag, tag)));
  return search();
}

async function search() {
  const turn = ++state.searches;
  const text = byId("search").value.trim().toLowerCase();
  try {
    const hits = text ? await conversationsWith(currentGroup(), text) : [];
    if (turn !== state.searches) return;
    Object.assign(state, { text, hits: new Set(hits), room: CELLS_AT_ONCE });
    draw();
  } catch (error) {
    byId("shown").textContent = `The search failed: ${error.message}`;
  }
}

async function conversationsWith(group, text) {
  if (data.served) {
    const found = await ask(`search/${group.key}?text=${encodeURIComponent(text)}`);
    return found.map(([task, trial]) => episodeName(group, task, trial));
  }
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

/** For each trial of a task, whether the filters keep it. */
function matching(group, task) {
  const { id, instruction } = data.tasks[group.tasks[task]];
  const [outcome, tag] = [byId("outcome").value, byId("tag").value];
  const wanted = !outcome || outcomeOf(group.cells[task]) === outcome;
  const named = `${id}\n${instruction}`.toLowerCase().includes(state.text);
  return group.cells[task].map(
    (kind, trial) =>
      wanted &&
      (!tag || (kind >= 0 && data.kinds[kind].tags.includes(tag))) &&
      (named || state.hits.has(episodeName(group, task, trial))),
  );
}

function draw() {
  const group = currentGroup();
  const trials = group.cells[0].length;
  const kept = group.cells
    .map((_, task) => [task, matching(group, task)])
    .filter(([, matches]) => matches.includes(true));
  const drawn = kept.slice(0, Math.ceil(state.room / trials));
  const longest = Math.max(...drawn.map(([task]) => data.tasks[group.tasks[task]].id.length), 2);
  const grid = byId("grid");
  grid.style.setProperty("--name", `${Math.min(longest, 56)}ch`);
  grid.style.setProperty("--trials", trials);
  grid.replaceChildren(...drawn.map(([task, matches]) => taskRow(group, task, matches)));
  grid.querySelector("button")?.setAttribute("tabindex", 0);
  byId("more").hidden = drawn.length === kept.length;
  byId("shown").textContent = `${kept.length} of ${group.cells.length} tasks`;
}

function taskRow(group, task, matches) {
  const { id } = data.tasks[group.tasks[task]];
  const cells = group.cells[task].map((kind, trial) => {
    const result = kind < 0 ? ["not scored"] : [passed(kind) ? "passed" : "failed", ...data.kinds[kind].tags];
    const cell = make(kind < 0 ? "i.cell" : `button.cell.${passed(kind) ? "pass" : "fail"}`);
    cell.title = `Task ${id}, trial ${trial}: ${result.join(", ")}`;
    cell.classList.toggle("dim", !matches[trial]);
    if (kind >= 0) {
      Object.assign(cell, { tabIndex: -1, ariaLabel: cell.title });
      cell.onclick = () => openEpisodes(group, task, [trial]);
    }
    return cell;
  });
  return make("div.task", Object.assign(make("span.name", id), { title: id }), make("div", cells));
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
  typing = setTimeout(search, 150);
};
byId("more").onclick = () => {
  state.room += CELLS_AT_ONCE;
  draw();
};
byId("outcome").onchange = byId("tag").onchange = draw;
byId("group").onchange = chooseGroup;
byId("group").replaceChildren(...data.groups.map((group) => new Option(group.title)));
chooseGroup();
