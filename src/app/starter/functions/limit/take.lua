-- A rate limiter: allows `limit` calls for one key in each `seconds`. Returns 1 if this call is allowed, else 0.
-- args: key limit seconds
-- keys: 1
local limit, seconds = tonumber(ARGV[1]), tonumber(ARGV[2])
if not (limit and seconds and seconds >= 0.001 and seconds <= 1e9) then
  return redis.error_reply('give a key, a limit and a positive number of seconds, such as ["visits:ann", 10, 60]')
end

-- The first call of a window makes the counter, with the window's length as its lifetime.
redis.call('SET', KEYS[1], 0, 'PX', string.format('%d', seconds * 1000), 'NX')
return redis.call('INCR', KEYS[1]) <= limit and 1 or 0
