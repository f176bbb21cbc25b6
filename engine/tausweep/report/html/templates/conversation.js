// One task, and one episode's grading and messages.

const FOLDED_FROM = 240;
const narrow = matchMedia("(max-width: 50rem)");

function taskColumn(task) {
  const list = (title, items) =>
    items.length > 0 && [make("h3", title), make("ul", items.map((item) => make("li", item)))];
  const actions = task.actions.map((action) =>
    toolCall(action, [action.by === "user" && "customer", action.write && "write", action.error && "fails"]),
  );
  const about = make(
    "details",
    make("summary", "The task"),
    make("h3", "The customer's instruction"),
    make("p.text", task.instruction),
    make("h3", "Reference actions"),
    actions.length ? actions : make("p", "None."),
    list("Must be said", task.outputs),
    list("Must hold", [...task.assertions, ...task.judged]),
    task.noop_passes && make("p.muted", "An agent that does nothing passes this task."),
  );
  about.open = !narrow.matches;
  return make("aside", about);
}

function facts(episode) {
  const known = [
    `ended by ${episode.stop}`,
    `${episode.messages.length} messages`,
    episode.duration !== null && `${episode.duration.toFixed(1)} s`,
    episode.cost === null ? "cost unknown" : `$${episode.cost.toFixed(4)}`,
  ];
  return make("p.muted", known.filter(Boolean).join(" · "), episode.flags.map((f) => make("span.tag", f)));
}

function grading(episode) {
  return [make("ul.checks", episode.checks.map(check)), episode.diff.length > 0 && differences(episode.diff)];
}

function check({ kind, name, passed, counts, detail }) {
  return make(
    "li",
    passed ? make("b.pass", "✓ ") : make("b.fail", "✗ "),
    kind !== "db" && make("span.muted", `${kind}: `),
    name,
    detail && make("span.muted", ` ${detail}`),
    !counts && make("span.tag", "does not count"),
  );
}

function triage({ triage, messages, recalled }, quoted) {
  const [found, wrong] = [triage ?? {}, triage?.first_wrong_step];
  const note = (title, ...text) => make("p.finding", make("strong", title), " ", text);
  return [
    found.class &&
      note(`Triage: ${found.class}.`, found.detail, found.customer_suspected && " The customer is suspected."),
    found.author &&
      note(
        `At fault, model-labelled by ${found.judge}: ${[found.author, found.fault_type].filter(Boolean).join(", ")}.`,
        found.fault_description ?? found.author_description,
      ),
    quoted && messages[wrong] && make("ol.quoted", message(messages[wrong], wrong, true)),
    recalled.map(({ flag, text }) => note(`Sign of memory (${flag}).`, text)),
  ];
}

function differences(diff) {
  const value = (text, other) => {
    if (text === null) return make("td", make("em", "absent"));
    const others = new Set(indented(other ?? text));
    return make("td", indented(text).map((line) => make(others.has(line) ? "pre" : "pre.differs", line)));
  };
  const rows = diff.map(({ table, key, path, kind, goal, actual }) => {
    const field = make("td", `${table} ${key} `, make("code", path), kind !== "value" && make("span.tag", kind));
    field.colSpan = 2;
    return [make("tr", field), make("tr.values", value(goal, actual), value(actual, goal))];
  });
  const header = ["Goal", "Actual"].map((name) => make("th", name));
  return [
    make("table.diff", make("thead", make("tr", header)), make("tbody", rows)),
    diff.every(({ kind }) => kind === "order" || kind === "spelling") &&
      make("p.muted", "Only a list's order or a number's spelling differs."),
  ];
}

/** JSON as lines. It is not parsed, since that would turn 1.0 into 1. */
function indented(text) {
  let depth = 0;
  const line = (by) => `\n${" ".repeat(Math.min(Math.max((depth += by), 0), 12))}`;
  const broken = text.replace(/"(?:[^"\\]|\\.)*"|\[\]|\{\}|[[\]{}]|, ?/g, (token) => {
    if (token === "[" || token === "{") return token + line(1);
    if (token === "]" || token === "}") return line(-1) + token;
    return token[0] === "," ? `,${line(0)}` : token;
  });
  return broken.split("\n");
}

function steps(episode) {
  const wrong = episode.triage?.first_wrong_step;
  return episode.messages.map((each, at) => message(each, at, at === wrong, episode.recalled));
}

function unsaid(episode) {
  return episode.unsaid.map((text) => folded("A reply of the agent that became no message", text));
}

function message(each, at, wrong, recalled = []) {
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
      recalled.map((sign) => sign.message === at && make("span.tag.fail", sign.flag)),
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
    (each.inner ?? []).map((call) => folded(call.split("\n", 1)[0], call)),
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
