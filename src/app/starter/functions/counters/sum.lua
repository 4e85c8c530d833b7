#!lua flags=no-writes
-- Adds up the whole numbers stored at any number of keys. A missing key counts as 0.
-- args: & keys
-- keys: all
local sum = 0
for _, key in ipairs(KEYS) do
  local number = tonumber(redis.call('GET', key) or 0)
  if not number or number % 1 ~= 0 then
    return redis.error_reply('a key holds something other than a whole number')
  end
  sum = sum + number
  -- Lua's numbers are floats, which would round it.
  if math.abs(number) >= 2 ^ 53 or math.abs(sum) >= 2 ^ 53 then
    return redis.error_reply('the numbers are too large to add exactly; they must stay below 2^53')
  end
end
return sum
