// Compares the two trees of a differential profile: the change of a share, its color and its description.
/* global formatPercent */
/* exported Comparison */
"use strict";

const NOISE_STANDARD_ERRORS = 2;
const UNCHANGED_COLOR = "#e3e5e9";

// `relativeChange` is from -1, for code that is gone, to 1, for new code.
function getChangeColor(relativeChange) {
    return `hsl(${relativeChange > 0 ? 4 : 212}, 88%, ${90 - 26 * Math.abs(relativeChange)}%)`;
}

class Comparison {
    // `rows` is the result of sumFunctionWeights().
    constructor(stored, {frames, tree}, rows) {
        Object.assign(this, {stored, frames, after: tree, before: tree.other});
        this.rowsByFunction = new Map(rows.map((row) => [row.frame.functionId, row]));
    }

    // `relative` is the change as a fraction of the larger share, or 0 within sampling error. That test is the one of
    // call_diff_is_noise().
    compare(beforeWeight, afterWeight) {
        const before = beforeWeight / this.before.weight[0] || 0, after = afterWeight / this.after.weight[0] || 0;
        const [beforeCount, afterCount] = this.stored.sides.map((side) => side.effectiveCount);
        const pooled = (before * beforeCount + after * afterCount) / (beforeCount + afterCount);
        const standardError = Math.sqrt(pooled * Math.max(1 - pooled, 0) * (1 / beforeCount + 1 / afterCount));
        const change = after - before;
        const isNoise = !this.stored.isExact && Math.abs(change) < NOISE_STANDARD_ERRORS * standardError;
        const relative = isNoise || !change ? 0 : change / Math.max(before, after);
        return {before, after, change, isNoise, relative, beforeWeight, afterWeight};
    }

    // Below a call path that only one side has, compares the function's Children. Otherwise one renamed caller would
    // make all its callees look new.
    compareBox({tree, parent, frame, weight, otherWeight}) {
        const row = parent && !parent.otherWeight && this.rowsByFunction.get(this.frames[frame].functionId);
        if (row)
            return {...this.compare(row.otherTotal, row.total), isOverall: true};
        return tree === this.after ? this.compare(otherWeight, weight) : this.compare(weight, otherWeight);
    }

    static getColor({relative}) {
        return relative ? getChangeColor(relative) : UNCHANGED_COLOR;
    }

    // In percentage points.
    static formatChange({change}) {
        return (100 * change).toFixed(2).replace(/^-(?=0\.00$)|^(?=\d)/, "+").replace("-", "\u2212");
    }

    formatCost({beforeWeight, afterWeight}) {
        if (!beforeWeight || !afterWeight)
            return afterWeight ? "new" : "gone";
        const unit = this.stored.costDivisor === 1 ? "" : " per second";
        return `cost ${(afterWeight / beforeWeight / this.stored.costDivisor).toFixed(2)}x${unit}`;
    }

    describe(box) {
        const result = this.compareBox(box), note = result.isNoise ? ", within sampling error" : "";
        const scope = result.isOverall ? "on all call paths " : "";
        return `${scope}${formatPercent(result.before)} \u2192 ${formatPercent(result.after)} ` +
            `(${Comparison.formatChange(result)}${note}), ${this.formatCost(result)}`;
    }

    describeTotal() {
        return `${this.formatCost(this.compare(this.before.weight[0], this.after.weight[0]))} in all`;
    }

    // Returns [text, color] pairs.
    static listLegendEntries() {
        return [["gone", getChangeColor(-1)], ["share halved", getChangeColor(-0.5)],
                ["unchanged or within sampling error", UNCHANGED_COLOR], ["share doubled", getChangeColor(0.5)],
                ["new", getChangeColor(1)]];
    }
}
