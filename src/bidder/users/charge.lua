#!lua flags=allow-oom
-- Turns a reservation into an impression, which a repeated notice does not prolong. keys.rs describes the key.
-- One member takes the place of another, so this may run when Redis is full.

local key = KEYS[1]
local now = tonumber(ARGV[1])
local reservation = ARGV[2]
local impression = ARGV[3]
local expiry = ARGV[4]

redis.call('ZREM', key, reservation)
local lifetime = tonumber(expiry) - now
if lifetime > 0 and redis.call('ZADD', key, 'NX', expiry, impression) == 1 then
  local is_alone = redis.call('ZCARD', key) == 1
  if is_alone or redis.call('PTTL', key) < lifetime then
    redis.call('PEXPIRE', key, lifetime)
  end
end
