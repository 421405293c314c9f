// The boxes of a top-down or inverted flame graph. They are created lazily, when they become visible: a complete
// inverted tree would have a box for nearly every frame of every stack.
/* exported TopDownBox, InvertedBox */
"use strict";

// `start` is the weight to the left of a box. `height` is the maximum number of rows below it. `otherWeight`
// is the weight of the same call path in `tree.other`.
class Box {
    constructor(tree, parent, frame) {
        this.tree = tree;
        this.parent = parent;
        this.frame = frame;
        this.depth = parent ? parent.depth + 1 : 0;
        this.start = this.weight = this.otherWeight = this.samples = this.height = 0;
        this.expanded = null;
    }

    // Sorted by descending weight.
    get children() {
        if (!this.expanded) {
            this.expanded = this.expand().filter((child) => child.samples)
                .sort((left, right) => right.weight - left.weight || left.frame - right.frame);
            let start = this.start;
            for (const child of this.expanded) {
                child.start = start;
                start += child.weight;
            }
        }
        return this.expanded;
    }
}

class TopDownBox extends Box {
    constructor(tree, parent = null, node = 0) {
        super(tree, parent, tree.frame[node]);
        this.node = node;
        this.weight = tree.weight[node];
        this.otherWeight = tree.other.weight[node];
        this.samples = tree.samples[node];
        this.height = tree.height[node];
    }

    expand() {
        const {tree, node} = this, children = [];
        for (let child = node + 1; child < node + tree.size[node]; child += tree.size[child])
            children.push(new TopDownBox(tree, this, child));
        return children;
    }
}

// Each stack has a walker that starts at the leaf and moves to the caller when its box is expanded. A box holds a
// linked list of walkers, which expand() distributes to its children.
class InvertedBox extends Box {
    constructor(tree, parent = null, frame = 0) {
        super(tree, parent, frame);
        this.first = -1;
        this.walkers = parent ? parent.walkers : InvertedBox.createWalkers(tree);
        for (let walker = 0; !parent && walker < this.walkers.at.length; walker++)
            this.addWalker(walker);
    }

    static createWalkers(tree) {
        const leaves = [], depth = new Uint32Array(tree.count);
        for (let node = 1; node < tree.count; node++) {
            depth[node] = depth[tree.parent[node]] + 1;
            if (tree.selfSamples[node] || tree.other.selfSamples[node])
                leaves.push(node);
        }
        return {
            at: new Uint32Array(leaves),
            next: new Int32Array(leaves.length),
            length: new Uint32Array(leaves.map((leaf) => depth[leaf])),
            weight: new Float64Array(leaves.map((leaf) => tree.selfWeight[leaf])),
            otherWeight: new Float64Array(leaves.map((leaf) => tree.other.selfWeight[leaf])),
            samples: new Float64Array(leaves.map((leaf) => tree.selfSamples[leaf])),
        };
    }

    addWalker(walker) {
        const {next, length, weight, otherWeight, samples} = this.walkers;
        next[walker] = this.first;
        this.first = walker;
        this.weight += weight[walker];
        this.otherWeight += otherWeight[walker];
        this.samples += samples[walker];
        this.height = Math.max(this.height, samples[walker] && length[walker] - this.depth);
    }

    expand() {
        const {tree} = this, {at, next} = this.walkers, children = new Map();
        for (let walker = this.first, nextWalker; walker >= 0; walker = nextWalker) {
            nextWalker = next[walker];
            const node = at[walker];
            if (!node)
                continue;
            const frame = tree.frame[node];
            let child = children.get(frame);
            if (!child)
                children.set(frame, child = new InvertedBox(tree, this, frame));
            at[walker] = tree.parent[node];
            child.addWalker(walker);
        }
        return [...children.values()];
    }
}
