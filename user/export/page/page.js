// The page's entry point: connects the views, the search box, the summary and the legend.
/* global loadProfile, sumFunctionWeights, sumMatchingWeight, TopDownBox, InvertedBox, FlameGraph, FunctionTable */
/* global Comparison, createElement, formatPercent */
"use strict";

const BINARY_HUES = [28, 205, 130, 52, 255, 172, 85];
const KIND_COLORS = {root: "#cfd4dc", truncated: "#667080"};
const KERNEL_HUE = 355;
const KERNEL_RANK = -1;
const VIEWS = ["top-down", "inverted", "table"];
const SIDES = ["before", "after"];

const byId = (id) => document.getElementById(id);

function getBinaryColor(rank, inlined, shade = 0.5) {
    const hue = (rank === KERNEL_RANK ? KERNEL_HUE : BINARY_HUES[rank % BINARY_HUES.length]) + 14 * (shade - 0.5);
    return `hsl(${hue}, ${rank ? 62 : 92}%, ${(inlined ? 83 : 65) + 7 * shade}%)`;
}

// Hashes `name` to [0, 1), so that adjacent boxes differ and a function has the same color everywhere.
function hashShade(name) {
    let hash = 0;
    for (let i = 0; i < name.length; i++)
        hash = (hash * 31 + name.charCodeAt(i)) % 1009;
    return hash / 1009;
}

// Maps each user binary to its rank by self weight.
function rankBinaries(rows) {
    const weights = new Map();
    for (const {frame, self} of rows.filter((row) => row.frame.binary && !row.frame.isKernel))
        weights.set(frame.binary, (weights.get(frame.binary) || 0) + self);
    return new Map([...weights].sort((left, right) => right[1] - left[1]).map(([name], rank) => [name, rank]));
}

function styleFrames(frames, ranks) {
    for (const frame of frames) {
        const inlined = frame.kind === "inlined", rank = frame.isKernel ? KERNEL_RANK : ranks.get(frame.binary);
        frame.label = inlined ? `${frame.name} (inlined)` : frame.name;
        frame.color = KIND_COLORS[frame.kind] || getBinaryColor(rank, inlined, hashShade(frame.name));
    }
}

function listBinaryLegendEntries(binaries, frames) {
    const entries = binaries.slice(0, BINARY_HUES.length).map((name, rank) => [name, getBinaryColor(rank, false)]);
    if (frames.some((frame) => frame.isKernel))
        entries.push(["kernel", getBinaryColor(KERNEL_RANK, false)]);
    return [...entries, ["paler: inlined", getBinaryColor(0, true)]];
}

function showLegend(entries) {
    for (const [text, color] of [...entries, ["too narrow to draw", "#8886"]]) {
        const swatch = createElement("i", "");
        swatch.style.background = color;
        byId("legend").append(createElement("span", "", swatch, text), " ");
    }
}

function createSideSummary(side, tree, prefix) {
    const items = [`${prefix}${tree.samples[0].toLocaleString("en")} samples of ${side.event}${side.times}`,
                   ...side.labels.map(({key, value}) => `${key}=${value}`)];
    return createElement("span", "side", ...items.map((item) => `${item} \u00b7 `),
                         createElement("span", side.truncated ? "warning" : "", side.ends));
}

function showSummary({sides}, tree, mainBinary, comparison) {
    const title = mainBinary || "Profile";
    document.title = byId("title").textContent = comparison ? `${title}: ${comparison.describeTotal()}` : title;
    const prefixes = comparison ? [`Before, ${sides[0].name}: `, `After, ${sides[1].name}: `] : [""];
    const trees = [tree.other, tree];
    byId("summary").replaceChildren(...sides.map((side, i) => createSideSummary(side, trees[i], prefixes[i])));
    if (sides.some((side) => side.truncated))
        byId("by-total").firstChild.textContent = "Children (at least)";
    byId("by-self-change").hidden = byId("by-total-change").hidden = !comparison;
}

// Plain text ignores case. A pattern that is still being typed matches nothing.
function createMatcher(query) {
    const [, pattern, flags] = /^\/(.+)\/(i?)$/.exec(query) || [], lowered = query.toLowerCase();
    if (!pattern)
        return (name) => name.toLowerCase().includes(lowered);
    try {
        const expression = new RegExp(pattern, flags);
        return (name) => expression.test(name);
    } catch (error) {
        return () => false;
    }
}

class Page {
    // `comparison` is null unless the profile is differential. `tree` is the side that gives the widths.
    constructor({frames, tree}, rows, comparison) {
        Object.assign(this, {frames, tree, comparison, zoomed: {}});
        this.graph = new FlameGraph(byId("graph"), frames, (box) => this.describe(box), (box) => this.getColor(box));
        this.table = new FunctionTable(rows, tree.weight[0], (frame) => this.find(frame), comparison);
        for (const side of SIDES)
            byId(`show-${side}`).addEventListener("click", () => this.showSide(side));
        for (const view of VIEWS)
            byId(`show-${view}`).addEventListener("click", () => this.show(view));
        byId("reset").addEventListener("click", () => this.reset());
        byId("search").addEventListener("input", () => this.search(byId("search").value));
        document.addEventListener("keydown", (event) => this.handleKey(event));
    }

    show(view) {
        this.view = view;
        for (const other of VIEWS)
            byId(`show-${other}`).setAttribute("aria-pressed", other === view);
        byId("graph").hidden = byId("footer").hidden = byId("reset").hidden = view === "table";
        byId("sides").hidden = view === "table" || !this.comparison;
        byId("listing").hidden = view !== "table";
        if (view === "table")
            return;
        this.graph.zoom(this.zoomed[view] || new (view === "inverted" ? InvertedBox : TopDownBox)(this.tree));
        byId("graph").focus();
    }

    // Keeps the zoom, as far as the side has that call path.
    showSide(side) {
        for (const other of SIDES)
            byId(`show-${other}`).setAttribute("aria-pressed", other === side);
        const path = this.graph.rows.slice(1, this.graph.zoomed.depth + 1).map(([box]) => box.frame);
        Object.assign(this, {tree: this.comparison[side], zoomed: {}});
        this.show(this.view);
        let box = this.graph.zoomed;
        for (let child; (child = box.children.find(({frame}) => frame === path[box.depth]));)
            box = child;
        this.graph.zoom(box);
        this.search(byId("search").value);
    }

    getColor(box) {
        const frame = this.frames[box.frame];
        return this.comparison && frame.kind !== "truncated" ? Comparison.getColor(this.comparison.compareBox(box))
                                                             : frame.color;
    }

    reset() {
        this.zoomed[this.view] = this.graph.rows[0][0];
        this.show(this.view);
    }

    describe(box) {
        const {frames, tree, comparison} = this, frame = frames[box.frame];
        const shares = comparison ? comparison.describe(box) : formatPercent(box.weight / tree.weight[0]);
        const numbers = `${shares}, ${box.samples.toLocaleString("en")} samples`;
        byId("details").replaceChildren(createElement("strong", "", frame.label),
                                        createElement("span", "", numbers, frame.binary && `, in ${frame.binary}`));
        byId("graph").title = box === this.graph.hovered ? frame.label : "";
        byId("reset").disabled = !this.graph.zoomed.parent;
        this.zoomed[this.view] = this.graph.zoomed;
    }

    search(query) {
        const {frames, tree} = this, matches = createMatcher(query);
        byId("search").value = query;
        for (const frame of frames)
            frame.matches = frame.kind !== "root" && matches(frame.name);
        const share = sumMatchingWeight(frames, tree) / tree.weight[0];
        byId("matches").textContent = query && `Matches in ${formatPercent(share)}`;
        this.graph.searching = Boolean(query);
        this.graph.redraw();
        this.table.filter(Boolean(query));
    }

    find(frame) {
        this.search(`/^${frame.name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$/`);
        this.show("top-down");
    }

    handleKey(event) {
        const typing = event.target === byId("search");
        if (event.key === "/" && !typing)
            byId("search").focus();
        else if (event.key === "Enter" && typing)
            this.show(this.view);
        else if (event.key === "Escape" && !typing && this.view !== "table" && this.graph.zoomed.parent)
            this.reset();
        else if (event.key === "Escape")
            this.search("");
        else
            return;
        event.preventDefault();
    }
}

async function start() {
    const stored = JSON.parse(byId("profile").textContent), profile = await loadProfile(stored);
    const rows = sumFunctionWeights(profile), ranks = rankBinaries(rows);
    styleFrames(profile.frames, ranks);
    const binaries = [...ranks.keys()];
    const comparison = stored.sides.length > 1 ? new Comparison(stored, profile, rows) : null;
    showLegend(comparison ? Comparison.listLegendEntries() : listBinaryLegendEntries(binaries, profile.frames));
    showSummary(stored, profile.tree, binaries[0], comparison);
    new Page(profile, rows, comparison).show("top-down");
}

start().catch((error) => byId("summary").replaceChildren(`This profile cannot be shown: ${error.message}`));
