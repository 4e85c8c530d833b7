#!lua
-- Reserves impressions for one user, each only if its campaign's cap has room. keys.rs describes the key.
--
-- ARGV has the time, the most members that the key may have, and then for each wish its member, its campaign's limit,
-- its expiry and the time until then. Both times are given because Redis is slow to turn a Lua number into text.
-- The reply is nil if all are granted. Otherwise it has the members that were refused, and those that the key had.

local key = KEYS[1]
local max_members = tonumber(ARGV[2])
local CAMPAIGN = ' (.*)'

local total = redis.call('ZCARD', key)
if total > 0 then
  total = total - redis.call('ZREMRANGEBYSCORE', key, '-inf', ARGV[1])
end
local is_new = total == 0
local members, counts, refused, longest_lifetime

for at = 3, #ARGV, 4 do
  local member = ARGV[at]
  local limit = tonumber(ARGV[at + 1])
  local expiry = ARGV[at + 2]
  local lifetime = ARGV[at + 3]

  -- While all campaigns together are under this one's limit, nothing needs counting.
  if not counts and total >= limit then
    members = redis.call('ZRANGE', key, '0', '-1')
    counts = {}
    for position = 1, #members do
      local campaign = string.match(members[position], CAMPAIGN)
      counts[campaign] = (counts[campaign] or 0) + 1
    end
  end
  local has_room = total < max_members
  if counts then
    local campaign = string.match(member, CAMPAIGN)
    local count = counts[campaign] or 0
    has_room = has_room and count < limit
    counts[campaign] = count + 1
  end

  if has_room then
    redis.call('ZADD', key, expiry, member)
    total = total + 1
    if not longest_lifetime or tonumber(lifetime) > tonumber(longest_lifetime) then
      longest_lifetime = lifetime
    end
  else
    refused = refused or {}
    refused[#refused + 1] = member
  end
end

if longest_lifetime then
  redis.call('PEXPIRE', key, longest_lifetime, is_new and 'NX' or 'GT')
end
return refused and { refused, members or {} }
