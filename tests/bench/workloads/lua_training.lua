-- Training for Lua: a game's scripts. Entities, path finding, an inventory, dialogue and saved games.
local random = math.random

local Entity = {}
Entity.__index = Entity

function Entity.new(name)
    return setmetatable({name = name, x = random() * 100, y = random() * 100, health = 100}, Entity)
end

function Entity:distance(other)
    return math.sqrt((self.x - other.x) ^ 2 + (self.y - other.y) ^ 2)
end

function Entity:chase(others)
    local nearest, least = nil, math.huge
    for _, other in ipairs(others) do
        local distance = self:distance(other)
        if other ~= self and distance < least then nearest, least = other, distance end
    end
    self.x = self.x + (nearest.x - self.x) / (least + 1)
    self.y = self.y + (nearest.y - self.y) / (least + 1)
    if least < 2 then nearest.health = nearest.health - 1 end
end

local function battle()
    local entities, scripts, health = {}, {}, 0
    for index = 1, 40 do
        local entity = Entity.new("orc" .. index)
        entities[index] = entity
        scripts[index] = coroutine.wrap(function()
            while true do coroutine.yield(entity:chase(entities)) end
        end)
    end
    for _ = 1, 40 do
        for _, script in ipairs(scripts) do script() end
    end
    for _, entity in pairs(entities) do health = health + entity.health end
    return health
end

local function flood()
    local side, grid = 120, {}
    for y = 1, side do
        grid[y] = {}
        for x = 1, side do grid[y][x] = random(10) > 2 or x + y < 9 end
    end
    local queue, first, total = {{x = 1, y = 1, steps = 0}}, 1, 0
    local moves = {{1, 0}, {0, 1}, {-1, 0}, {0, -1}}
    while first <= #queue do
        local cell = queue[first]
        first, total = first + 1, total + cell.steps % 7
        for index = 1, #moves do
            local x, y = cell.x + moves[index][1], cell.y + moves[index][2]
            if grid[y] and grid[y][x] then
                grid[y][x] = false
                queue[#queue + 1] = {x = x, y = y, steps = cell.steps + 1}
            end
        end
    end
    return total
end

local function inventory()
    local items, counts, total = {}, {}, 0
    for index = 1, 4000 do
        table.insert(items, {name = ("item%03d"):format(random(300)), worth = random(1 << 20), id = index})
    end
    table.sort(items, function(a, b) return a.worth * 4096 + a.id < b.worth * 4096 + b.id end)
    while #items > 0 do
        local item = table.remove(items)
        counts[item.name] = (counts[item.name] or 0) + (item.worth & 255) // 3
    end
    for name, count in pairs(counts) do total = total + count * tonumber(name:sub(5)) end
    return total
end

local function dialogue()
    local total = 0
    for index = 1, 2000 do
        local values = {hero = "knight " .. index, gold = tostring(random(999)), place = "the old mill"}
        local line = ("Hail $hero, bring $gold coins to $place by dusk."):gsub("%$(%a+)", values)
        for word in line:gmatch("%S+") do total = total + #word:upper() + word:byte(1) end
    end
    return total
end

local function serialise(value)
    if type(value) ~= "table" then return string.format("%q", value) end
    local parts = {}
    for key, item in pairs(value) do parts[#parts + 1] = "[" .. serialise(key) .. "]=" .. serialise(item) end
    return "{" .. table.concat(parts, ",") .. "}"
end

local function saved_game()
    local world = {}
    for index = 1, 600 do world[index] = {name = "room" .. index, exits = {random(600), random(600)}} end
    local text = serialise(world)
    local ok, restored = pcall(load("return " .. text))
    assert(ok and restored[600].exits[2] == world[600].exits[2])
    return #text
end

math.randomseed(1)
for _, scene in ipairs {battle, flood, inventory, dialogue, saved_game} do
    local total = 0
    for _ = 1, tonumber(arg[1]) do total = total + scene() end
    print(total)
end
