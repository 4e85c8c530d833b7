#!lua flags=allow-oom
-- Deletes each field of a user's hash in which everything has expired. keys.rs describes the fields.

local key = KEYS[1]
local now = tonumber(ARGV[1])

local function has_live_segment(list)
  for expiry in string.gmatch(list, '(%d+):[^,]+') do
    if tonumber(expiry) > now then
      return true
    end
  end
  return false
end

local function has_live_impression(entries)
  local at = 1
  while at <= #entries do
    local expiry, _, _, after = struct.unpack('>I4c28Bc0', entries, at)
    if expiry > now then
      return true
    end
    at = after
  end
  return false
end

local fields = redis.call('HMGET', key, 'timed:1', 'caps:1')
if fields[1] and not has_live_segment(fields[1]) then
  redis.call('HDEL', key, 'timed:1')
end
if fields[2] and not has_live_impression(fields[2]) then
  redis.call('HDEL', key, 'caps:1')
end
