#!lua
-- Reserves impressions for one user, each only if its campaign's cap has room. keys.rs describes the key.
--
-- ARGV has the time, the most members that the key may have, and then for each wish its member, its campaign's limit
-- and its expiry. The reply has the members that were refused and, if there are any, the members that the key has.

local key = KEYS[1]
local now = tonumber(ARGV[1])
local max_members = tonumber(ARGV[2])

local function campaign_of(member)
  return string.match(member, ' (.*)')
end

local function count_by_campaign(members)
  local counts = {}
  for _, member in ipairs(members) do
    local campaign = campaign_of(member)
    counts[campaign] = (counts[campaign] or 0) + 1
  end
  return counts
end

redis.call('ZREMRANGEBYSCORE', key, '-inf', ARGV[1])
local total = redis.call('ZCARD', key)
local is_new = total == 0
local members = {}
local counts = nil
local refused = {}
local last_expiry = now

for at = 3, #ARGV, 3 do
  local member = ARGV[at]
  local limit = tonumber(ARGV[at + 1])
  local expiry = ARGV[at + 2]

  -- While all campaigns together are under this one's limit, nothing needs counting.
  if not counts and total >= limit then
    members = redis.call('ZRANGE', key, 0, -1)
    counts = count_by_campaign(members)
  end
  local has_room = total < max_members
  if counts then
    local campaign = campaign_of(member)
    local count = counts[campaign] or 0
    has_room = has_room and count < limit
    counts[campaign] = count + 1
  end

  if has_room then
    redis.call('ZADD', key, expiry, member)
    total = total + 1
    last_expiry = math.max(last_expiry, tonumber(expiry))
  else
    refused[#refused + 1] = member
  end
end

if last_expiry > now then
  redis.call('PEXPIRE', key, last_expiry - now, is_new and 'NX' or 'GT')
end
return { refused, #refused > 0 and members or {} }
