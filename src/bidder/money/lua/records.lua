-- What every script starts with: its keys, its call, the time, and cached access to hashes.
--
-- The keys are fixed, share a hash slot and are never empty. So a key that is missing proves a loss, and
-- a slot that is half migrated is refused whole, before the script runs.

local STATE, ACCOUNTS, HOLDS, CHARGES, PAUSES, LIMITS, BASES, LAPSES, RETIREMENTS = unpack(KEYS)
local call = cjson.decode(ARGV[1])
local floor, min, max = math.floor, math.min, math.max

local now = tonumber(ARGV[2])
if not now then
  local time = redis.call('TIME')
  now = time[1] * 1000 + floor(time[2] / 1000)
end

local function load_state()
  return redis.call('EXISTS', unpack(KEYS)) == #KEYS and cmsgpack.unpack(redis.call('GET', STATE))
end

-- It changes when Redis restarts or a replica takes over, which is when writes may have been lost.
local function replication_id()
  return string.match(redis.call('INFO', 'replication'), 'master_replid:(%x+)')
end

-- Lua's stack limits how many words one command can have.
local function call_in_parts(command, key, words)
  for first = 1, #words, 2000 do
    redis.call(command, key, unpack(words, first, min(first + 1999, #words)))
  end
end

-- A hash of MessagePack values. Each field is read once, and written once, by `save`.
local function records(key)
  local cache, changed, hash = {}, {}, {}
  function hash.get(field)
    if cache[field] == nil then
      local packed = redis.call('HGET', key, field)
      cache[field] = packed and cmsgpack.unpack(packed)
    end
    return cache[field]
  end
  -- `false` deletes.
  function hash.set(field, value)
    cache[field], changed[field] = value, true
  end
  function hash.save()
    local kept, deleted = {}, {}
    for field in pairs(changed) do
      if cache[field] then
        kept[#kept + 1] = field
        kept[#kept + 1] = cmsgpack.pack(cache[field])
      else
        deleted[#deleted + 1] = field
      end
    end
    call_in_parts('HSET', key, kept)
    call_in_parts('HDEL', key, deleted)
  end
  return hash
end

local accounts, holds, charges = records(ACCOUNTS), records(HOLDS), records(CHARGES)
local pauses, limits, bases = records(PAUSES), records(LIMITS), records(BASES)

local function save(state)
  for _, hash in ipairs({accounts, holds, charges, pauses, limits, bases}) do
    hash.save()
  end
  redis.call('SET', STATE, cmsgpack.pack(state))
end

-- cjson cannot tell an empty list from an empty map, so an empty one is left out.
local function unless_empty(list)
  return #list > 0 and list or nil
end
