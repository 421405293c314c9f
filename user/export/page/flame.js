// Renders the flame graph on a viewport-sized canvas, and handles pointer and keyboard input. The cost depends on the
// visible pixels, not on the size of the profile.
/* exported COLORS, FlameGraph */
"use strict";

const ROW_HEIGHT = 19;
const MIN_BOX_WIDTH = 1.5;
const MIN_LABEL_WIDTH = 26;
const MIN_GLYPH_WIDTH = 3;
const LABEL_FONT = "12px system-ui, sans-serif";
const COLORS = {label: "#1c2128", match: "#e879f9", unmatched: "#dfe1e5", tooNarrow: "#8886"};

class FlameGraph {
    // `onChange` receives the hovered or selected box. `getColor` returns the color of a box.
    constructor(scroller, frames, onChange, getColor) {
        Object.assign(this, {scroller, frames, onChange, getColor, canvas: scroller.querySelector("canvas")});
        this.zoomed = this.selected = this.hovered = null;
        this.searching = this.pending = false;
        this.canvas.addEventListener("pointermove", (event) => this.hover(this.findBoxAt(event)));
        this.canvas.addEventListener("pointerleave", () => this.hover(null));
        this.canvas.addEventListener("click", (event) => this.zoom(this.findBoxAt(event) || this.zoomed));
        scroller.addEventListener("keydown", (event) => this.handleKey(event));
        scroller.addEventListener("scroll", () => this.redraw());
        new ResizeObserver(() => this.redraw()).observe(scroller);
        matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
    }

    zoom(box) {
        this.zoomed = box;
        this.width = -1;
        this.select(box);
    }

    select(box) {
        this.selected = box;
        this.hover(null);
        const {scroller} = this, top = box.depth * ROW_HEIGHT;
        this.layoutRows(box.depth + 1);
        scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + 2 * ROW_HEIGHT - scroller.clientHeight));
        this.onChange(box);
        this.redraw();
    }

    hover(box) {
        if (box === this.hovered)
            return;
        this.hovered = box;
        this.canvas.style.cursor = box ? "pointer" : "";
        this.onChange(box || this.selected);
        this.redraw();
    }

    // Returns [left, width] in pixels. The zoomed box and its ancestors span the full width.
    getSpan(box) {
        const {zoomed, width} = this, scale = width / zoomed.weight;
        return box.depth <= zoomed.depth ? [0, width] : [(box.start - zoomed.start) * scale, box.weight * scale];
    }

    // Fills `rows` down to `count`, or to the last that has a box wide enough to draw.
    layoutRows(count) {
        if (this.width !== this.scroller.clientWidth) {
            this.width = this.scroller.clientWidth;
            this.rows = [];
            for (let box = this.zoomed; box; box = box.parent)
                this.rows.push([box]);
            this.rows.reverse();
        }
        const {rows} = this, cutoff = this.zoomed.weight * MIN_BOX_WIDTH / this.width;
        while (rows.length < count && rows[rows.length - 1].length)
            rows.push(rows[rows.length - 1].flatMap((box) => box.children.filter((child) => child.weight >= cutoff)));
        const below = rows[rows.length - 1].reduce((height, box) => Math.max(height, box.height), 0);
        this.canvas.parentNode.style.height = `${(rows.length + below) * ROW_HEIGHT}px`;
    }

    // Also finds boxes that are too narrow to draw.
    findBoxAt(event) {
        const depth = Math.floor((event.offsetY + this.scroller.scrollTop) / ROW_HEIGHT);
        const underPointer = (box) => {
            const [left, width] = this.getSpan(box);
            return event.offsetX >= left && event.offsetX < left + width;
        };
        if (depth <= this.zoomed.depth)
            return this.rows[Math.max(0, depth)][0];
        const above = (this.rows[depth - 1] || []).find(underPointer);
        return (above && above.children.find(underPointer)) || null;
    }

    // Among the children of the zoomed box, this also finds those that are too narrow to draw.
    findSibling(step) {
        const {selected} = this;
        const row = selected.parent === this.zoomed ? this.zoomed.children : this.rows[selected.depth];
        return row[row.indexOf(selected) + step];
    }

    findFirstChild() {
        const {selected, zoomed} = this;
        this.layoutRows(selected.depth + 2);
        if (selected === zoomed)
            return zoomed.children[0];
        return (this.rows[selected.depth + 1] || []).find((box) => box.parent === selected);
    }

    handleKey(event) {
        const move = {
            ArrowUp: () => this.selected.parent,
            ArrowDown: () => this.findFirstChild(),
            ArrowLeft: () => this.findSibling(-1),
            ArrowRight: () => this.findSibling(1),
        }[event.key];
        if (event.altKey || event.ctrlKey || event.metaKey || (!move && event.key !== "Enter"))
            return;
        event.preventDefault();
        if (move)
            this.select(move() || this.selected);
        else
            this.zoom(this.selected);
    }

    redraw() {
        if (!this.pending)
            requestAnimationFrame(() => this.draw());
        this.pending = true;
    }

    // Returns a cleared context whose coordinates are CSS pixels from the top of the graph.
    prepareCanvas() {
        const {canvas, scroller} = this, ratio = devicePixelRatio, context = canvas.getContext("2d");
        const width = Math.round(scroller.clientWidth * ratio), height = Math.round(scroller.clientHeight * ratio);
        if (canvas.width !== width || canvas.height !== height)
            Object.assign(canvas, {width, height}).style.height = `${scroller.clientHeight}px`;
        context.resetTransform();
        context.clearRect(0, 0, width, height);
        context.setTransform(ratio, 0, 0, ratio, 0, -Math.round(scroller.scrollTop * ratio));
        context.textBaseline = "middle";
        return context;
    }

    draw() {
        this.pending = false;
        const {scroller} = this;
        if (!this.zoomed || !scroller.clientWidth)
            return;
        const end = Math.ceil((scroller.scrollTop + scroller.clientHeight) / ROW_HEIGHT);
        this.layoutRows(end);
        const context = this.prepareCanvas(), first = Math.max(0, Math.floor(scroller.scrollTop / ROW_HEIGHT) - 1);
        for (const box of this.rows.slice(first, end).flat()) {
            this.drawBox(context, box);
            if (box.depth >= this.zoomed.depth && box.depth + 1 < end)
                this.drawNarrowChildren(context, box);
        }
        context.strokeStyle = getComputedStyle(scroller).color;
        context.lineWidth = 1.5;
        for (const box of [this.hovered, scroller.matches(":focus-visible") && this.selected].filter(Boolean)) {
            const [left, width] = this.getSpan(box);
            context.strokeRect(left + 0.5, box.depth * ROW_HEIGHT + 0.5, Math.max(1, width - 2), ROW_HEIGHT - 2);
        }
    }

    // Shades the children that are too narrow to draw, which would otherwise look like self time of `box`.
    drawNarrowChildren(context, box) {
        const {children} = box, first = children.find((child) => this.getSpan(child)[1] < MIN_BOX_WIDTH);
        if (!first)
            return;
        const [left] = this.getSpan(first), [lastLeft, lastWidth] = this.getSpan(children[children.length - 1]);
        context.fillStyle = COLORS.tooNarrow;
        context.fillRect(left, first.depth * ROW_HEIGHT, lastLeft + lastWidth - left, ROW_HEIGHT - 1);
    }

    drawBox(context, box) {
        const frame = this.frames[box.frame], [left, width] = this.getSpan(box), top = box.depth * ROW_HEIGHT;
        const snap = (position) => Math.round(position * devicePixelRatio) / devicePixelRatio;
        context.globalAlpha = box.depth < this.zoomed.depth ? 0.6 : 1;
        context.fillStyle = !this.searching ? this.getColor(box) : frame.matches ? COLORS.match : COLORS.unmatched;
        context.fillRect(snap(left), top, snap(left + width) - snap(left) - (width > 3 ? 1 : 0.5), ROW_HEIGHT - 1);
        context.globalAlpha = 1;
        if (width >= MIN_LABEL_WIDTH)
            this.drawLabel(context, frame, left + 4, top + ROW_HEIGHT / 2, width - 8);
    }

    drawLabel(context, frame, left, middle, maxWidth) {
        context.font = frame.kind === "inlined" ? `italic ${LABEL_FONT}` : LABEL_FONT;
        context.fillStyle = frame.kind === "truncated" && !this.searching ? "#fff" : COLORS.label;
        let text = frame.label.slice(0, maxWidth / MIN_GLYPH_WIDTH);
        const width = context.measureText(text).width;
        if (width > maxWidth)
            text = `${text.slice(0, Math.max(1, text.length * maxWidth / width - 1.5))}\u2026`;
        context.fillText(text, left, middle, maxWidth);
    }
}
