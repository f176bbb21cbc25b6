// Everything from a run reaches the page as a text node, never as markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

/** `make("p.note", ...children)`. Children are nodes or text; false, null and "" are skipped. */
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

function button(label, action) {
  return Object.assign(make("button", label), { type: "button", onclick: action });
}

async function ask(path) {
  const reply = await fetch(path).catch(() => {
    throw new Error("The viewer has stopped. Start tausweep view again, and open the address that it prints.");
  });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const taskOf = (group, task) => data.tasks[group.tasks[task]];
const episodeName = (group, task, trial) => `${group.key}/${task}/${trial}`;
const passed = (kind) => kind >= 0 && data.kinds[kind].passed;
const readable = (group, task, trial) =>
  data.served || episodeName(group, task, trial) in data.episodes;
