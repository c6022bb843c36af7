// One page of the horde. The server searches and sorts, so the horde may be of any size.
"use strict";

async function ask(path, fields) {
  const response = await fetch(`api/${path}?${new URLSearchParams(fields)}`, {
    signal: AbortSignal.timeout(15000),
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

class DemonTable {
  constructor(isChosen, toggle) {
    Object.assign(this, { isChosen, toggle, pageRows: 0, asking: false });
    this.query = { search: "", sort: "order", order: "ascending", first: 0 };
    byId("search").oninput = (event) => this.refresh({ search: event.target.value, first: 0 });
    byId("earlier").onclick = () => this.refresh({ first: this.query.first - this.pageRows });
    byId("later").onclick = () => this.refresh({ first: this.query.first + this.pageRows });
    for (const heading of byId("sorts").children) heading.onclick = () => this.sortBy(heading);
  }

  sortBy(heading) {
    const { sort } = heading.dataset;
    const descending = heading.ariaSort ? heading.ariaSort === "ascending" : sort !== "order";
    for (const each of byId("sorts").children) each.ariaSort = null;
    heading.ariaSort = descending ? "descending" : "ascending";
    this.refresh({ sort, order: heading.ariaSort, first: 0 });
  }

  /** One question is under way at a time, however fast the user types. */
  async refresh(changes) {
    if (changes) this.query = { ...this.query, ...changes };
    if (this.asking) return;
    const { query } = this;
    this.asking = true;
    const page = await ask("demons", query).catch(() => null);
    this.asking = false;
    if (query !== this.query) this.refresh();
    else if (page) this.show(page);
  }

  show({ rows, first, found, total, page_rows: pageRows }) {
    const body = byId("demons");
    this.pageRows = pageRows;
    this.query.first = first;
    while (body.children.length > rows.length) body.lastChild.remove();
    rows.forEach(([name, ...figures], place) => {
      const row = body.children[place] ?? body.appendChild(this.newRow(figures.length));
      setName(row.querySelector("button"), name);
      figures.forEach((value, column) => setText(row.children[column + 1], figure(value)));
    });
    this.markChosen();
    const among = found === total ? "" : ` found among ${count(total)}`;
    const span = `${count(first + 1)}–${count(first + rows.length)} of ${count(found)}${among}. Choose one to plot it.`;
    setText(
      byId("found"),
      found ? span : total ? "No demon's name holds all of that." : "The config declares no demons.",
    );
    byId("earlier").disabled = !first;
    byId("later").disabled = first + rows.length >= found;
  }

  newRow(figures) {
    const name = element("button.plain");
    const cells = Array.from({ length: figures }, () => element("td.number"));
    return element(
      "tr",
      { onclick: () => this.toggle(name.textContent) },
      element("td.name", {}, name),
      ...cells,
    );
  }

  markChosen() {
    for (const row of byId("demons").children) row.ariaSelected = this.isChosen(row.firstChild.textContent);
  }
}
