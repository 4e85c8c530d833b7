-- Drops a user's expired impressions, and adds one unless its bid is there already.
--
-- The field is a run of entries: the Unix second of expiry, the bid's id, and the campaign's id after its length.

local field, now, entry = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local entries, kept, at = redis.call('HGET', KEYS[1], field) or '', {}, 1
while at <= #entries do
  local expiry, bid, _, after = struct.unpack('>I4c28Bc0', entries, at)
  if expiry > now then
    kept[#kept + 1] = string.sub(entries, at, after - 1)
    entry = entry and string.sub(entry, 5, 32) ~= bid and entry
  end
  at = after
end
kept[#kept + 1] = entry or nil
if #kept > 0 then
  return redis.call('HSET', KEYS[1], field, table.concat(kept))
end
return redis.call('HDEL', KEYS[1], field)
