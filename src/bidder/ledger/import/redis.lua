-- Reads what version 1 kept in Redis, as a list of JSON texts. It writes nothing.

local STATE, ACCOUNTS, HOLDS, PAUSES, LIMITS = unpack(KEYS)
-- A running instance checked in four times a second.
local ALIVE_MS = 2000

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local state = redis.call('GET', STATE)
if not state then
  return {}
end
for _, member in pairs(cmsgpack.unpack(state).members) do
  if member.fingerprint and not member.leaves and now - member.seen < ALIVE_MS then
    return {'"running"'}
  end
end

local items = {'"stopped"'}
local function list(key, describe)
  local fields = redis.call('HGETALL', key)
  for at = 1, #fields, 2 do
    if fields[at] ~= '' then
      items[#items + 1] = cjson.encode(describe(fields[at], cmsgpack.unpack(fields[at + 1])))
    end
  end
end
list(ACCOUNTS, function(campaign, it)
  return {account = {campaign = campaign, spent = it.spent, day = it.day, day_spent = it.day_spent}}
end)
list(HOLDS, function(number, it)
  return {hold = {number, it.campaign, it.day, it.due, it.amount or 0}}
end)
list(PAUSES, function(campaign, it)
  return {pause = {campaign = campaign, paused = it.paused, time = it.time}}
end)
list(LIMITS, function(campaign, it)
  return {limit = {campaign = campaign, time = it.time, budgets = {total = it.total, daily = it.daily}}}
end)
return items
