-- Enters a server in the roster, and clears out the entries that have expired.
local roster, address, lifetime_ms, namespaces = KEYS[1], ARGV[1], tonumber(ARGV[2]), ARGV[3]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local entries = redis.call('HGETALL', roster)
for at = 1, #entries, 2 do
  if tonumber(entries[at + 1]:match('^%d+') or 0) <= now then
    redis.call('HDEL', roster, entries[at])
  end
end
redis.call('HSET', roster, address, string.format('%d ', now + lifetime_ms) .. namespaces)
redis.call('PEXPIRE', roster, lifetime_ms)
