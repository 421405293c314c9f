// The sortable function table. It adds rows one page at a time, since a profile can have 100,000 functions.
/* global COLORS, Comparison */
/* exported FunctionTable, createElement, formatPercent */
"use strict";

const PAGE_ROWS = 200;
const SORT_KEYS = {
    self: (row) => row.self,
    total: (row) => row.total,
    "self-change": (row) => row.changes[0].change,
    "total-change": (row) => row.changes[1].change,
    samples: (row) => row.samples,
    name: (row) => row.frame.name.toLowerCase(),
    binary: (row) => row.frame.binary.toLowerCase(),
};

// Strings among the children become text, never markup.
function createElement(tag, className, ...children) {
    const created = document.createElement(tag);
    created.className = className;
    created.append(...children);
    return created;
}

function formatPercent(share) {
    return `${(100 * share).toFixed(2)}%`;
}

class FunctionTable {
    // `onChoose` receives the frame whose name was clicked. `comparison` is null unless the profile is differential.
    constructor(rows, weight, onChoose, comparison) {
        for (const row of comparison ? rows : [])
            row.changes = [comparison.compare(row.otherSelf, row.self), comparison.compare(row.otherTotal, row.total)];
        Object.assign(this, {rows, weight, onChoose, searching: false});
        for (const column of Object.keys(SORT_KEYS))
            document.getElementById(`by-${column}`).addEventListener("click", () => this.sort(column));
        document.getElementById("more").addEventListener("click", () => this.addPage());
        this.sort(comparison ? "self-change" : "self");
    }

    // Numeric columns start in descending order and names in ascending order. A second click reverses the order.
    sort(column) {
        this.ascending = column === this.column ? !this.ascending : column === "name" || column === "binary";
        this.column = column;
        const sign = this.ascending ? 1 : -1;
        for (const row of this.rows)
            row.key = SORT_KEYS[column](row);
        this.rows.sort((left, right) => sign * ((left.key > right.key) - (left.key < right.key)) ||
                                        right.total - left.total);
        for (const heading of document.querySelectorAll("th"))
            heading.removeAttribute("aria-sort");
        document.getElementById(`by-${column}`).setAttribute("aria-sort", this.ascending ? "ascending" : "descending");
        this.filter(this.searching);
    }

    filter(searching) {
        this.searching = searching;
        this.shown = this.rows.filter((row) => !searching || row.frame.matches);
        document.getElementById("rows").replaceChildren();
        this.addPage();
    }

    addPage() {
        const body = document.getElementById("rows"), first = body.rows.length;
        body.append(...this.shown.slice(first, first + PAGE_ROWS).map((row) => this.createRow(row)));
        const left = this.shown.length - body.rows.length;
        Object.assign(document.getElementById("more"), {hidden: !left, textContent: `Show more (${left} left)`});
    }

    createShareCell(weight) {
        const cell = createElement("td", "share", formatPercent(weight / this.weight));
        cell.style.setProperty("--share", cell.textContent);
        return cell;
    }

    static createChangeCell(result) {
        const cell = createElement("td", "change", Comparison.formatChange(result),
                                   createElement("span", "noise", result.isNoise ? "~" : ""));
        if (result.relative)
            Object.assign(cell.style, {background: Comparison.getColor(result), color: COLORS.label});
        return cell;
    }

    createRow({frame, self, total, samples, changes = []}) {
        const name = createElement("button", "", frame.label);
        name.title = frame.label;
        name.addEventListener("click", () => this.onChoose(frame));
        return createElement("tr", "", this.createShareCell(self), this.createShareCell(total),
                             ...changes.map(FunctionTable.createChangeCell),
                             createElement("td", "count", samples.toLocaleString("en")), createElement("td", "", name),
                             createElement("td", "binary", frame.binary));
    }
}
