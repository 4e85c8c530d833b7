-- Adds a user to one segment, or removes the user from it. keys.rs describes the fields.
--
-- The reply is 1 if the user has joined or left, 0 if not, and -1 if the user has no room for the segment.

local key = KEYS[1]
local now = tonumber(ARGV[1])
local max_bytes = tonumber(ARGV[2])
local segment = ARGV[3]
local is_adding = ARGV[4] == 'add'
local expiry = ARGV[5]

local fields = redis.call('HMGET', key, 'segments', 'timed:1')
local was_member = false

local function without_segment(list)
  -- A plain search is quick even among thousands of segments, and usually finds nothing.
  if not string.find(list, segment, 1, true) then
    return list
  end
  local kept = {}
  for entry in string.gmatch(list, '[^,]+') do
    -- Other programs may have put spaces around the names.
    if string.match(entry, '^%s*(.*%S)') == segment then
      was_member = true
    else
      kept[#kept + 1] = entry
    end
  end
  return table.concat(kept, ',')
end

local function without_segment_or_expired(list)
  local kept = {}
  for ends, name in string.gmatch(list, '(%d+):([^,]+)') do
    if tonumber(ends) > now then
      if name == segment then
        was_member = true
      else
        kept[#kept + 1] = ends .. ':' .. name
      end
    end
  end
  return table.concat(kept, ',')
end

local function append(list, entry)
  return list == '' and entry or list .. ',' .. entry
end

local function store(field, list, stored)
  if list == '' and stored then
    redis.call('HDEL', key, field)
  elseif list ~= '' and list ~= stored then
    redis.call('HSET', key, field, list)
  end
end

local lasting = without_segment(fields[1] or '')
local timed = without_segment_or_expired(fields[2] or '')
if is_adding and expiry then
  timed = append(timed, expiry .. ':' .. segment)
elseif is_adding then
  lasting = append(lasting, segment)
end
if is_adding and #lasting + #timed > max_bytes then
  return -1
end
store('segments', lasting, fields[1])
store('timed:1', timed, fields[2])
return was_member ~= is_adding and 1 or 0
