#!lua flags=allow-oom
-- Takes users off the list of expiries, except those who have been given a later expiry meanwhile.
--
-- ARGV has the time, and then the users.

local now = tonumber(ARGV[1])
for at = 2, #ARGV do
  local expiry = tonumber(redis.call('ZSCORE', KEYS[1], ARGV[at]))
  if expiry and expiry <= now then
    redis.call('ZREM', KEYS[1], ARGV[at])
  end
end
