-- A campaign's account, and how much more it may be granted.
--
-- Lua's numbers are doubles, exact only up to 2^53. So a sum of money is a pair, {units, nanos}, and what
-- is held is counted in micros, rounded up for each bid. Of the days, only the latest is kept.

local DAY = 86400000
-- Even pacing aims to finish this early, so that a lull near the end leaves nothing unspent.
local PACE_SPAN = 0.99
-- A paced campaign is granted this many milliseconds of its budget at a time.
local PACE_STEP = 5000
-- Keeps `held` exact, however large the budget.
local MOST_HELD = 9e15

local function add(sum, units, nanos)
  nanos = sum[2] + nanos
  local carry = floor(nanos / 1e9)
  sum[1], sum[2] = sum[1] + units + carry, nanos - carry * 1e9
end

-- Rounded down. Exact, except where it is more than can be held.
local function micros_between(low, high)
  return (high[1] - low[1]) * 1e6 + floor((high[2] - low[2]) / 1000)
end

local function account_on(campaign, day)
  local account = accounts.get(campaign)
    or {spent = {0, 0}, held = 0, wins = 0, bills = 0, resolved = 0, won = 0, day = -1}
  if day > account.day then
    account.day, account.day_spent, account.day_held = day, {0, 0}, 0
  end
  accounts.set(campaign, account)
  return account
end

local function day_of(time)
  return floor((time + call.book.utc_offset) / DAY)
end

local function midnight_before(day)
  return day * DAY - call.book.utc_offset
end

-- The caller's budgets, lowered to those that another instance has loaded since the caller loaded its own.
local function budgets_of(terms)
  local newer = limits.get(terms.campaign)
  if not newer or newer.time <= (call.book.loaded or now) then
    return terms.total, terms.daily
  end
  local function lower(own, other)
    return (not own or (other and micros_between(own, other) < 0)) and other or own
  end
  return lower(terms.total, newer.total), lower(terms.daily, newer.daily)
end

-- What even pacing would have spent today by `time`, in micros. A flight is planned afresh each day,
-- from what is left of its total.
local function pace_line(terms, account, total, daily, time)
  local midnight, line = midnight_before(account.day), math.huge
  local function towards(from, to, start, finish)
    start = max(start or 0, midnight)
    line = min(line, from + (to - from) * max(0, min(1, (time - start) / max(1, (finish - start) * PACE_SPAN))))
  end
  if daily then
    towards(0, micros_between({0, 0}, daily), terms.start, min(midnight + DAY, terms.finish or math.huge))
  end
  if total and terms.finish then
    local left_at_midnight = micros_between(account.spent, total) + micros_between({0, 0}, account.day_spent)
    local began = account.began
    local head_start = not terms.start and began.time >= midnight and began.expected or 0
    towards(head_start, max(0, left_at_midnight), terms.start or began.time, terms.finish)
  end
  return line
end

-- The micros that the budgets have room for, those that pacing allows, and the pace line if there is one.
local function allowance(terms, account)
  local total, daily = budgets_of(terms)
  local room = min(
    MOST_HELD - account.held,
    total and micros_between(account.spent, total) - account.held or math.huge,
    daily and micros_between(account.day_spent, daily) - account.day_held or math.huge)
  -- Most held money comes back, so only the share that has lately been won counts against the line.
  local share = max(0.005, min(1, (account.won + terms.need) / (account.resolved + terms.need)))
  local expected = micros_between({0, 0}, account.day_spent) + share * account.day_held
  -- A flight without a start begins now. After a loss of Redis it begins again, from where it had got to.
  account.began = account.began or {time = now, expected = expected}
  local line = terms.even and pace_line(terms, account, total, daily, now)
  if not line or line == math.huge then
    return room, math.huge
  end
  if expected > line then
    return room, 0, line
  end
  return room, max(terms.need, (pace_line(terms, account, total, daily, now + PACE_STEP) - expected) / share), line
end

-- Why a bid of `terms.need` micros cannot be granted, if it cannot.
local function obstacle(terms, room, pace)
  local pause = pauses.get(terms.campaign)
  return (pause and pause.paused and 'paused') or (room < terms.need and 'spent') or (pace == 0 and 'pacing') or nil
end
