-- Evaluation for Lua: a programmer's tools. A calculator, a compressor, a cache, matrices and word counts.
local state = 42

local function roll(limit)
    state = (state * 1103515245 + 12345) % 2147483648
    return state // 65536 % limit + 1
end

local function prose(count)
    local syllables, words = {"ka", "lo", "mi", "ne", "su", "tra", "vo", "zen"}, {}
    for index = 1, count do
        words[index] = syllables[roll(8)] .. syllables[roll(8)] .. string.rep("s", roll(3) - 1)
    end
    return table.concat(words, " ")
end

local operators = {
    ["+"] = function(a, b) return function(x) return a(x) + b(x) end end,
    ["-"] = function(a, b) return function(x) return a(x) - b(x) end end,
    ["*"] = function(a, b) return function(x) return a(x) * b(x) % 1009 end end,
}

local function formula(depth)
    if depth == 0 then return roll(2) == 1 and "x" or tostring(roll(99)) end
    local operator = roll(3)
    return string.format("(%s %s %s)", formula(depth - 1), ("+-*"):sub(operator, operator), formula(depth - 1))
end

local function parse(text, at)
    if text:sub(at, at) == "x" then return function(x) return x end, at + 1 end
    local digits, after = text:match("^(%d+)()", at)
    if digits then
        local value = math.tointeger(digits)
        return function() return value end, after
    end
    local left, middle = parse(text, at + 1)
    local right, last = parse(text, middle + 3)
    return operators[text:sub(middle + 1, middle + 1)](left, right), last + 1
end

local function calculator()
    local total = 0
    for _ = 1, 16 do
        local compiled = parse(formula(7), 1)
        for x = 1, 30 do total = total + compiled(x) end
    end
    return total
end

local function compressor()
    local text, codes, size, prefix, checksum = prose(7000), {}, 256, "", 0
    for byte = 0, 255 do codes[string.char(byte)] = byte end
    for at = 1, #text do
        local letter = text:sub(at, at)
        if codes[prefix .. letter] then
            prefix = prefix .. letter
        else
            checksum = (checksum << 5 ~ checksum >> 3 ~ codes[prefix]) & 0xffffff
            codes[prefix .. letter], size, prefix = size, size + 1, letter
        end
    end
    return checksum
end

local function cache()
    local ring, nodes, size, hits = {}, {}, 0, 0
    ring.older, ring.newer = ring, ring
    local function unlink(node) node.older.newer, node.newer.older = node.newer, node.older end
    for _ = 1, 22000 do
        local key = roll(40) * roll(40)
        local node = nodes[key]
        if node then
            hits = hits + 1
            unlink(node)
        elseif size == 200 then
            nodes[ring.newer.key] = nil
            unlink(ring.newer)
        else
            size = size + 1
        end
        node = node or {key = key}
        nodes[key], node.older, node.newer = node, ring.older, ring
        ring.older.newer, ring.older = node, node
    end
    return hits
end

local Matrix = {}

local function matrix(side, cell)
    local rows = {}
    for row = 1, side do
        local cells = {}
        for column = 1, side do cells[column] = cell(row, column) end
        rows[row] = cells
    end
    return setmetatable(rows, Matrix)
end

function Matrix.__mul(a, b)
    return matrix(#a, function(row, column)
        local sum = 0.0
        for index = 1, #a do sum = sum + a[row][index] * b[index][column] end
        return sum
    end)
end

local function markov()
    local chain = matrix(36, function() return roll(100) / 1800 end)
    local power = chain
    for _ = 1, 8 do power = power * chain end
    return math.floor(math.max(table.unpack(power[1])) * 1e6)
end

local function concordance()
    local text, places, words = prose(9000), {}, {}
    local reader = coroutine.wrap(function()
        for at, word in text:gmatch("()(%l+)") do coroutine.yield(word, at) end
    end)
    for word, at in reader do
        places[word] = places[word] or {}
        table.insert(places[word], at)
    end
    for word in next, places do words[#words + 1] = word:reverse() end
    table.sort(words)
    return #places[words[1]:reverse()] + select(2, text:gsub("s+ ", "; "))
end

for _, tool in ipairs {calculator, compressor, cache, markov, concordance} do
    local total = 0
    for _ = 1, tonumber(arg[1]) do total = total + tool() end
    print(total)
end
