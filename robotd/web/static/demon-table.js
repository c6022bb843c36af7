// A page of demons that can be searched and sorted. Whoever supplies the pages does both.
"use strict";

class DemonTable {
  /**
   * `columns` are {key, heading, title, format, detail}. `pageFor({search, sort, order, first}, names)` gives
   * {rows, first, found, total, page_rows}, with just the named rows if there are names.
   * A row is {name, question, remark} and a figure for each key. Options: sort, isChosen, toggle.
   */
  constructor(card, columns, pageFor, options = {}) {
    Object.assign(this, { columns, pageFor, options, page: null, asking: false });
    const { sort = "order" } = options;
    this.query = { search: "", sort, order: sort === "order" ? "ascending" : "descending", first: 0 };
    const search = element("input.fill", {
      id: "search",
      type: "search",
      maxLength: 300,
      placeholder: "Search names and questions",
      ariaLabel: "Search the demons",
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: false,
      oninput: () => this.ask({ search: search.value, first: 0 }),
    });
    const first = { key: "order", heading: "Demon", title: "In the config's order" };
    this.headings = [first, ...columns].map(({ key, heading, title }, place) =>
      element(
        place ? "th.number" : "th",
        { id: `by-${key}`, onclick: () => this.sortBy(key) },
        element("button.plain", { title }, heading),
      ),
    );
    this.body = element("tbody", { id: "demons" });
    this.found = element("p.note.fill", { id: "found" });
    const turn = (pages) => () => this.ask({ first: this.page.first + pages * this.page.page_rows });
    this.previous = element("button", { onclick: turn(-1), disabled: true }, "Previous");
    this.next = element("button", { onclick: turn(1), disabled: true }, "Next");
    card.querySelector("header").append(search);
    card.append(
      element(
        options.toggle ? "table.ranked.choosable" : "table.ranked",
        {},
        element("thead", {}, element("tr", {}, ...this.headings)),
        this.body,
      ),
      element("div.bar", {}, this.found, element("div.controls", {}, this.previous, this.next)),
    );
    this.ask();
  }

  /** Whether the user is about to choose a row, which must then not move. */
  get isHeld() {
    return this.body.matches(":hover") || Boolean(this.body.querySelector(":focus-visible"));
  }

  sortBy(sort) {
    const descending = sort === this.query.sort ? this.query.order === "ascending" : sort !== "order";
    this.ask({ sort, order: descending ? "descending" : "ascending", first: 0 });
  }

  /** One question is under way at a time, however fast the user types. */
  async ask(changes) {
    if (changes) this.query = { ...this.query, ...changes };
    const { query } = this;
    for (const heading of this.headings)
      heading.ariaSort = heading.id === `by-${query.sort}` ? query.order : null;
    if (this.asking) return;
    const staysPut = () => query === this.answered && this.isHeld && this.page.rows.length > 0;
    const held = staysPut() ? this.page.rows.map((row) => row.name) : [];
    this.asking = true;
    const page = await this.pageFor(query, held).catch(() => null);
    this.asking = false;
    if (query !== this.query || (page && !held.length && staysPut())) return this.ask();
    if (!page) return;
    [this.page, this.answered] = [page, query];
    this.show(held.length > 0);
  }

  show(held) {
    const { body } = this;
    const { rows, first, found, total } = this.page;
    while (body.children.length > rows.length) body.lastChild.remove();
    rows.forEach((row, place) => {
      const [words, ...cells] = (body.children[place] ?? body.appendChild(this.newRow())).children;
      const [name, remark, question] = words.children;
      setName(name, row.name);
      setText(remark, row.remark ?? "");
      setText(question, row.question);
      this.columns.forEach(({ key, format = figure, detail }, column) => {
        setText(cells[column].firstChild, format(row[key]));
        if (detail) setText(cells[column].lastChild, detail(row));
      });
    });
    this.markChosen();
    const among = found === total ? "" : ` found among ${count(total)}`;
    const hint = held && this.query.sort !== "order" ? "The order is held while you point." : "Choose one to plot it.";
    const span = `${count(first + 1)}–${count(first + rows.length)} of ${count(found)}${among}.`;
    const none = total ? "No demon's name or question holds all of that." : "There are no demons to list.";
    setText(this.found, found ? `${span} ${this.options.toggle ? hint : ""}` : none);
    this.previous.disabled = !first;
    this.next.disabled = first + rows.length >= found;
  }

  newRow() {
    const { toggle } = this.options;
    const name = element(toggle ? "button.plain.name" : "span.name");
    return element(
      "tr",
      { onclick: () => toggle?.(name.textContent) },
      element("td", {}, name, element("span.remark"), element("p.note.question")),
      ...this.columns.map(({ key, detail }) =>
        element("td.number", {}, element(`span.${key}`), detail ? element("small") : ""),
      ),
    );
  }

  markChosen() {
    for (const row of this.options.isChosen ? this.body.children : [])
      row.ariaSelected = this.options.isChosen(row.querySelector(".name").textContent);
  }

  /** Scrolls so that the rows stay under the pointer, whatever `change` adds above them. */
  keepingPlace(change) {
    const top = () => this.body.getBoundingClientRect().top;
    const before = this.isHeld ? top() : null;
    change();
    if (before !== null && Math.abs(top() - before) >= 1) scrollBy(0, top() - before);
  }
}
