// Sorting the board. A column's first order puts its best value first.

const boardRows = [...document.querySelectorAll(".board tbody")].map((body) => [body, [...body.rows]]);

function sortBoard() {
  const [name, reversed] = [place.sort.replace(/^-/, ""), place.sort.startsWith("-")];
  for (const [body, rows] of boardRows) {
    const heads = [...body.parentNode.tHead.rows[0].cells];
    const at = heads.findIndex((head) => head.dataset.sort === name);
    const sign = (at >= 0 && "lowest" in heads[at].dataset) === reversed ? -1 : 1;
    for (const head of heads) head.ariaSort = head === heads[at] ? (sign > 0 ? "ascending" : "descending") : null;
    const order = (...pair) => {
      const [a, b] = pair.map((row) => row.cells[at].dataset.value);
      if (!a || !b) return !a - !b;
      return sign * (name === "agent" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
    };
    body.append(...(at < 0 ? rows : [...rows].sort(order)));
  }
}

for (const head of document.querySelectorAll(".board [data-sort]")) {
  const { sort } = head.dataset;
  head.firstElementChild.onclick = () => go({ sort: place.sort === sort ? `-${sort}` : sort }, true);
}
