// Decodes the data that html.c embeds: frames, and a call tree in column arrays. Nodes are in preorder, and node 0 is
// the root. A differential profile has two trees, before and after, which differ only in their weights.
/* exported loadProfile, sumFunctionWeights, sumMatchingWeight */
"use strict";

async function decompress(base64) {
    const text = atob(base64), compressed = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++)
        compressed[i] = text.charCodeAt(i);
    const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("gzip"));
    return new Uint8Array(await new Response(stream).arrayBuffer());
}

// Reads unsigned LEB128. It multiplies because JavaScript's shifts are limited to 32 bits.
function createVarintReader(bytes) {
    let position = 0;
    return () => {
        let value = 0, scale = 1;
        for (; bytes[position] >= 128; scale *= 128)
            value += (bytes[position++] - 128) * scale;
        return value + bytes[position++] * scale;
    };
}

// Returns the inclusive columns. `height` counts only the nodes that have samples.
function sumSubtrees(parent, {selfSamples, selfWeight}) {
    const samples = selfSamples.slice(), weight = selfWeight.slice(), height = new Uint32Array(parent.length);
    for (let node = parent.length - 1; node > 0; node--) {
        const above = parent[node];
        samples[above] += samples[node];
        weight[above] += weight[node];
        height[above] = Math.max(height[above], samples[node] && height[node] + 1);
    }
    return {samples, weight, height};
}

// In each tree, `other` is the opposite side of a differential profile, or else the tree itself.
function readTrees(bytes, count, storedSides) {
    const next = createVarintReader(bytes);
    const frame = new Uint32Array(count), parent = new Uint32Array(count), size = new Uint32Array(count).fill(1);
    const sides = storedSides.map(() => ({selfSamples: new Float64Array(count), selfWeight: new Float64Array(count)}));
    for (let node = 1; node < count; node++) {
        parent[node] = node - 1;
        for (let levelsUp = next(); levelsUp > 0; levelsUp--)
            parent[node] = parent[parent[node]];
        frame[node] = next();
        for (const {selfSamples, selfWeight} of sides) {
            selfSamples[node] = next();
            selfWeight[node] = selfSamples[node] && next();
        }
    }
    for (let node = count - 1; node > 0; node--)
        size[parent[node]] += size[node];
    const trees = sides.map((side) => ({count, frame, parent, size, ...side, ...sumSubtrees(parent, side)}));
    return trees.map((tree, index) => Object.assign(tree, {other: trees[trees.length - 1 - index]}));
}

// A function that is both inlined and called has two frames with the same `functionId`.
function readFrames(stored) {
    return stored.map(([name, binary, kind, functionId, isKernel]) =>
        ({name, binary, kind, functionId, isKernel, matches: false}));
}

// `tree` is the later side of a differential profile.
async function loadProfile(stored) {
    const trees = readTrees(await decompress(stored.tree), stored.nodes, stored.sides);
    return {frames: readFrames(stored.frames), tree: trees.pop()};
}

// Returns one row per function. A sample counts once in `total`, even if the function is recursive.
function sumFunctionWeights({frames, tree}) {
    const rows = new Map(), countedUntil = new Uint32Array(frames.length);
    const rowOf = frames.map((frame) => {
        if (!rows.has(frame.functionId))
            rows.set(frame.functionId, {frame, self: 0, total: 0, samples: 0, otherSelf: 0, otherTotal: 0});
        const row = rows.get(frame.functionId);
        if (frame.kind !== "inlined")
            row.frame = frame;
        return row;
    });
    for (let node = 1; node < tree.count; node++) {
        const row = rowOf[tree.frame[node]], functionId = row.frame.functionId;
        row.self += tree.selfWeight[node];
        row.otherSelf += tree.other.selfWeight[node];
        row.samples += tree.selfSamples[node];
        if (node >= countedUntil[functionId]) {
            row.total += tree.weight[node];
            row.otherTotal += tree.other.weight[node];
            countedUntil[functionId] = node + tree.size[node];
        }
    }
    return [...rows.values()].filter((row) => (row.total || row.otherTotal) && row.frame.kind !== "truncated");
}

// Returns the weight of the stacks that contain a frame that matches the search.
function sumMatchingWeight(frames, tree) {
    let weight = 0;
    for (let node = 1; node < tree.count;) {
        const matches = frames[tree.frame[node]].matches;
        weight += matches ? tree.weight[node] : 0;
        node += matches ? tree.size[node] : 1;
    }
    return weight;
}
