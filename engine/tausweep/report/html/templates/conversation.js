// The dialog that shows a conversation, alone or beside another trial of its task.

const FOLDED_FROM = 240;
let opening = 0;

async function openEpisodes(group, task, trials) {
  const turn = ++opening;
  const columns = await Promise.all(trials.map((trial) => trialColumn(group, task, trial)));
  if (turn !== opening) return;
  const stored = data.tasks[group.tasks[task]];
  const body = byId("reader-body");
  byId("reader-title").textContent = `Task ${stored.id} · ${group.title}`;
  byId("reader-actions").replaceChildren(...besideButton(group, task, trials));
  body.replaceChildren(taskColumn(stored), ...columns);
  body.className = trials.length > 1 ? "pair" : "";
  if (!byId("reader").open) byId("reader").showModal();
  body.focus();
  body.scrollTop = 0;
}

function besideButton(group, task, [trial, beside]) {
  if (beside !== undefined) return [button("Show alone", () => openEpisodes(group, task, [trial]))];
  const kinds = group.cells[task];
  const other = kinds.findIndex(
    (kind, at) => kind >= 0 && passed(kind) !== passed(kinds[trial]) && readable(group, task, at),
  );
  if (other < 0) return [];
  const label = `Set beside a ${passed(kinds[other]) ? "passing" : "failing"} trial`;
  return [button(label, () => openEpisodes(group, task, [trial, other]))];
}

function taskColumn(task) {
  const list = (title, items) =>
    items.length > 0 && [make("h3", title), make("ul", items.map((item) => make("li", item)))];
  const actions = task.actions.map((action) =>
    toolCall(action, [action.by === "user" && "customer", action.write && "write", action.error && "fails"]),
  );
  return make(
    "aside",
    make("h3", "The customer's instruction"),
    make("p.text", task.instruction),
    make("h3", "Reference actions"),
    actions.length ? actions : make("p", "None."),
    list("Must be said", task.outputs),
    list("Must hold", [...task.assertions, ...task.judged]),
    task.noop_passes && make("p.muted", "An agent that does nothing passes this task."),
  );
}

async function trialColumn(group, task, trial) {
  const won = passed(group.cells[task][trial]);
  const outcome = won ? make("span.tag.pass", "passed") : make("span.tag.fail", "failed");
  const heading = make("h3", `Trial ${trial} `, outcome);
  const name = episodeName(group, task, trial);
  try {
    const episode = data.served ? await ask(`episode/${name}`) : data.episodes[name];
    if (episode) return make("article", heading, grading(episode), transcript(episode));
    return make("article", heading, make("p", "Not in this page's sample: tausweep view serves it."));
  } catch (error) {
    return make("article", heading, make("p", `It could not be loaded: ${error.message}`));
  }
}

function grading(episode) {
  const facts = [
    `ended by ${episode.stop}`,
    `${episode.messages.length} messages`,
    episode.duration !== null && `${episode.duration.toFixed(1)} s`,
    episode.cost === null ? "cost unknown" : `$${episode.cost.toFixed(4)}`,
  ];
  return [
    make("p.muted", facts.filter(Boolean).join(" · "), episode.flags.map((f) => make("span.tag", f))),
    make("ul.checks", episode.checks.map(check)),
    triage(episode.triage ?? {}),
    episode.diff.length > 0 && differences(episode.diff),
  ];
}

function check({ kind, name, passed, counts, detail }) {
  return make(
    "li",
    passed ? make("b.pass", "✓ ") : make("b.fail", "✗ "),
    make("span.muted", `${kind}: `),
    name,
    detail && make("span.muted", ` ${detail}`),
    !counts && make("span.tag", "does not count"),
  );
}

function triage(found) {
  const note = (title, ...text) => make("p.finding", make("strong", title), " ", text);
  return [
    found.class &&
      note(`Triage: ${found.class}.`, found.detail, found.customer_suspected && " The customer is suspected."),
    found.author &&
      note(
        `At fault, model-labelled by ${found.judge}: ${[found.author, found.fault_type].filter(Boolean).join(", ")}.`,
        found.fault_description ?? found.author_description,
      ),
  ];
}

function differences(diff) {
  const value = (text) => make("td", text === null ? make("em", "absent") : make("code", text));
  const rows = diff.map(({ table, key, path, kind, goal, actual }) =>
    make(
      "tr",
      make("td", `${table} ${key} `, make("code", path), kind !== "value" && make("span.tag", kind)),
      value(goal),
      value(actual),
    ),
  );
  const header = ["Differs from the goal", "Goal", "Actual"].map((name) => make("th", name));
  return [
    make("table.diff", make("thead", make("tr", header)), make("tbody", rows)),
    diff.every(({ kind }) => kind === "order" || kind === "spelling") &&
      make("p.muted", "Only a list's order or a number's spelling differs."),
  ];
}

function transcript(episode) {
  const wrong = episode.triage?.first_wrong_step;
  return [
    make("ol.transcript", episode.messages.map((each, at) => message(each, at, at === wrong))),
    episode.unsaid.map((text) => folded("A reply of the agent that became no message", text)),
  ];
}

function message(each, at, wrong) {
  const who = each.by === "user" ? "customer" : "agent";
  const result = each.role === "tool";
  const text = each.content ?? "";
  const item = make(
    `li.${who}`,
    make(
      "div.who",
      `${at} · ${result ? `${each.name ?? "tool"}, to the ${who}` : who}`,
      each.write && make("span.tag", "write"),
      each.error && make("span.tag.fail", "error"),
      wrong && make("span.tag.fail", "first wrong step"),
    ),
    each.reasoning && folded("Reasoning", each.reasoning),
    result && text.length > FOLDED_FROM
      ? folded(`${text.slice(0, 80)}…`, text)
      : text && make(result ? "pre" : "p.text", text),
    (each.tool_calls ?? []).map((call) => toolCall(call, [])),
    (each.dropped_calls ?? []).map((call) => toolCall(call, ["not run"])),
    each.source &&
      each.source !== text &&
      folded(result ? "As the model was shown it" : "As the model wrote it", each.source),
  );
  item.classList.toggle("result", result);
  item.classList.toggle("wrong", wrong);
  return item;
}

function toolCall(call, tags) {
  const marks = tags.map((tag) => tag && make("span.tag", tag));
  return make("div.call", make("strong", call.name), marks, make("pre", call.arguments));
}

function folded(title, text) {
  return make("details", make("summary", title), make("pre", text));
}

byId("close").onclick = () => byId("reader").close();
byId("reader").onclick = (event) => event.target === byId("reader") && byId("reader").close();
