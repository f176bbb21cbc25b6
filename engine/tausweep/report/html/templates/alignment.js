// Two conversations of one task, step beside step.

function canonical(text) {
  const sorted = (_, value) =>
    value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort()) : value;
  try {
    return JSON.stringify(JSON.parse(text), sorted);
  } catch {
    return text;
  }
}

function outline({ role, by, name, content, tool_calls: calls = [] }) {
  return {
    speaker: `${role} ${by} ${calls.length > 0}`,
    tools: name ?? calls.map((call) => call.name).join(),
    actions: calls.map((call) => `${call.name} ${canonical(call.arguments)}`).join(),
    content,
  };
}

/** Rows of two positions, with null where a side has no such step. Like steps weigh most. */
function aligned(left, right) {
  const likeness = (a, b) => {
    if (a.speaker !== b.speaker) return -1;
    if (a.tools !== b.tools) return 1;
    return (a.tools ? 4 : 2) + (a.actions && a.actions === b.actions ? 4 : 0) + (a.content === b.content);
  };
  const best = Array.from({ length: left.length + 1 }, () => new Int32Array(right.length + 1));
  const paired = (i, j) => best[i + 1][j + 1] + likeness(left[i], right[j]);
  for (let i = left.length - 1; i >= 0; i--) {
    for (let j = right.length - 1; j >= 0; j--) best[i][j] = Math.max(paired(i, j), best[i + 1][j], best[i][j + 1]);
  }
  const rows = [];
  for (let i = 0, j = 0; i < left.length || j < right.length; ) {
    if (i < left.length && j < right.length && best[i][j] === paired(i, j)) rows.push([i++, j++]);
    else rows.push(i < left.length && best[i][j] === best[i + 1][j] ? [i++, null] : [null, j++]);
  }
  return rows;
}

/** Models reword every message, so wording counts as the first difference only if no call differs. */
function sideBySide(episodes) {
  const [left, right] = episodes.map(({ messages }) => messages.map(outline));
  const [pairs, items] = [aligned(left, right), episodes.map(steps)];
  const differ = (field) => pairs.findIndex(([i, j]) => (left[i]?.[field] || "") !== (right[j]?.[field] || ""));
  const inCalls = differ("actions") >= 0;
  const first = differ(inCalls ? "actions" : "content");
  const rows = pairs.map((pair) => make("div.row", pair.map((at, side) => make("ol.transcript", items[side][at]))));
  if (first < 0) return make("div.aligned", make("p.parting", "The two conversations are the same."), rows);
  const earlier = rows.splice(0, first);
  const shared = `${count(first, "earlier step")}, ${inCalls ? "with the same tool calls" : "the same in both"}`;
  rows[0].classList.add("first");
  return make(
    "div.aligned",
    first > 0 && make("details", make("summary", shared), earlier),
    make("p.parting", `First difference, in ${inCalls ? "a tool call" : "wording"}`),
    rows,
  );
}
