// The dialog that shows a conversation, alone or beside another of its task.

let reading = null;
const twoGroups = (cells) => cells[0].group !== cells.at(-1).group;

async function showReader() {
  const wanted = (reading = {});
  const cells = [place.open, place.beside].map(cellNamed).filter(Boolean);
  if (!cells.length) return byId("reader").close();
  const episodes = await Promise.all(cells.map(episodeOf));
  if (wanted !== reading) return;
  const [{ group, task }] = cells;
  const body = byId("reader-body");
  const columns = cells.map((cell, at) => trialColumn(cell, episodes[at], cells));
  const both = cells.length > 1 && episodes.every((episode) => episode.messages);
  body.replaceChildren(
    taskColumn(taskOf(group, task)),
    make("div", make(cells.length > 1 ? "div.row" : "div", columns), both && sideBySide(episodes)),
  );
  body.className = cells.length > 1 ? "pair" : "";
  const { id } = taskOf(group, task);
  const title = `${/^task/i.test(id) ? id : `Task ${id}`} · ${twoGroups(cells) ? "before and after" : group.title}`;
  Object.assign(byId("reader-title"), { title, textContent: title });
  const wrong = body.querySelector(".transcript .wrong");
  byId("reader-actions").replaceChildren(
    ...[stepButton(-1), stepButton(1), besideButton(cells), wrong && button("Wrong step", () => reveal(wrong))].filter(Boolean),
  );
  if (!byId("reader").open) byId("reader").showModal();
  body.focus();
  body.scrollTop = 0;
  markHits(body, grid.query.text);
  const hit = body.querySelector(".transcript mark");
  if (hit && !both) reveal(hit);
  else body.querySelector(".row.first")?.scrollIntoView({ block: "nearest" });
}

/** The episode, or a sentence that says why there is none. */
async function episodeOf({ group, task, trial }) {
  const name = episodeName(group, task, trial);
  if (data.served) return ask(`episode/${name}`).catch((error) => `It could not be loaded. ${error.message}`);
  return data.episodes[name] ?? "Not in this page's sample: tausweep view serves it.";
}

function trialColumn({ group, task, trial }, episode, cells) {
  const won = passed(group.cells[task][trial]);
  const heading = make("h3", `Trial ${trial} `, won ? make("span.tag.pass", "passed") : make("span.tag.fail", "failed"));
  const whose = twoGroups(cells) && make("p.whose", group.title);
  if (!episode.messages) return make("article", heading, whose, make("p", episode));
  if (cells.length === 1) {
    const said = make("ol.transcript", steps(episode));
    return make("article", heading, facts(episode), triage(episode, true), grading(episode), said, unsaid(episode));
  }
  const graded = make("details", make("summary", "Grading"), facts(episode), grading(episode), unsaid(episode));
  return make("article", heading, whose, triage(episode, false), graded);
}

function besideButton([cell, beside]) {
  if (beside) return button("Show alone", () => go({ beside: "" }));
  const kinds = cell.group.cells[cell.task];
  const trial = kinds.findIndex(
    (kind, at) => kind >= 0 && passed(kind) !== passed(kinds[cell.trial]) && readable(cell.group, cell.task, at),
  );
  const label = `Set beside a ${passed(kinds[trial]) ? "passing" : "failing"} trial`;
  return trial >= 0 && button(label, () => go({ beside: nameInAddress({ ...cell, trial }) }));
}

/** It steps through the verdict's tasks if one of them is open, and else through the lit squares. */
function stepButton(by) {
  const changes = [...document.querySelectorAll(".changes a")].map((link) => placeIn(link.hash));
  const changed = changes.findIndex(({ open, beside }) => open === place.open && beside === place.beside);
  let next = changes[changed + by];
  if (changed < 0) {
    const { group, task, trial } = cellNamed(place.open) ?? {};
    const isOpen = (cell) => cell.group === group && cell.task === task && cell.trial === trial;
    const offered = (cell, lit) => lit && cell.group.cells[cell.task][cell.trial] >= 0 && readable(cell.group, cell.task, cell.trial);
    const cells = grid.rows.flatMap((row) =>
      row.lit.map((_, at) => ({ ...row, trial: at })).filter((cell) => isOpen(cell) || offered(cell, row.lit[cell.trial])),
    );
    const cell = cells[cells.findIndex(isOpen) + by];
    next = cell && { open: nameInAddress(cell), beside: "" };
  }
  const step = button(by > 0 ? "›" : "‹", () => go({ open: next.open, beside: next.beside }));
  const label = `${by > 0 ? "Next" : "Previous"} ${changed < 0 ? "trial" : "task"}`;
  return Object.assign(step, { title: label, ariaLabel: label, disabled: !next, id: by > 0 ? "next" : "previous" });
}

function markHits(root, text) {
  if (!text) return;
  const pattern = new RegExp(`(${text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")})`, "i");
  for (const element of root.querySelectorAll("pre, .text, .call strong")) {
    const parts = element.textContent.split(pattern);
    if (parts.length === 1) continue;
    element.replaceChildren(...parts.map((part, at) => (at % 2 ? make("mark", part) : part)));
    if (element.closest(".transcript")) unfold(element);
  }
}

function unfold(element) {
  for (let at = element; (at = at.parentElement.closest("details")); ) at.open = true;
}

function reveal(element) {
  unfold(element);
  element.scrollIntoView({ block: "center" });
}

const closeReader = () => go({ open: "", beside: "" });
byId("close").onclick = closeReader;
byId("reader").onclick = (event) => event.target === byId("reader") && closeReader();
byId("reader").onclose = () => !byId("reader").open && cellNamed(place.open) && closeReader();
byId("reader").onkeydown = (event) => {
  if (event.altKey || event.metaKey || event.ctrlKey || event.shiftKey) return;
  byId({ ArrowLeft: "previous", ArrowRight: "next" }[event.key])?.click();
};
