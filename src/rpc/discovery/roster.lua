-- Returns each server's address, the milliseconds until its entry expires, and its namespaces.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local entries, servers = redis.call('HGETALL', KEYS[1]), {}
for at = 1, #entries, 2 do
  local expiry, namespaces = entries[at + 1]:match('^(%d+) (.*)$')
  if expiry and tonumber(expiry) > now then
    servers[#servers + 1] = { entries[at], expiry - now, namespaces }
  end
end
return servers
