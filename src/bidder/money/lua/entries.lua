-- Applies what the ledger says. An entry may come any number of times, in any order, with the same result.

-- Keeps an account's `held` equal to the sum of what its holds still set aside.
local function change_hold(number, hold, amount, settled)
  local difference = max(0, (amount or 0) - settled) - max(0, (hold.amount or 0) - hold.settled)
  local account = account_on(hold.campaign, hold.day)
  account.held = account.held + difference
  if account.day == hold.day then
    account.day_held = account.day_held + difference
  end
  hold.amount, hold.settled = amount, settled
  holds.set(number, hold)
  return account, difference
end

-- It has no amount until its owner states one: a notice may be replayed before its hold.
local function new_hold(number, campaign, day, due)
  redis.call('ZADD', LAPSES, due, number)
  return {campaign = campaign, day = day, due = due, settled = 0, seen = ''}
end

-- A hold is stated when it is granted, and again, with only what was drawn, when it is closed.
local function apply_hold(state, number, campaign, day, due, amount)
  local hold = holds.get(number) or (due >= state.lapsed and new_hold(number, campaign, day, due))
  if hold then
    change_hold(number, hold, min(amount, hold.amount or amount), hold.settled)
  end
end

-- The first notice for a bid takes its price off the hold. `seen` has a bit for each bid.
local function settle(bid, due, campaign, day, micros)
  local number, index = string.sub(bid, 9, 24), tonumber(string.sub(bid, 25), 16)
  local hold = holds.get(number) or (due >= now and new_hold(number, campaign, day, due))
  if not hold then
    return
  end
  local at, mask = floor(index / 8) + 1, bit.lshift(1, index % 8)
  local byte = string.byte(hold.seen, at) or 0
  if bit.band(byte, mask) == 0 then
    local before, after = string.sub(hold.seen, 1, at - 1), string.sub(hold.seen, at + 1)
    hold.seen = before .. string.rep('\0', at - 1 - #before) .. string.char(byte + mask) .. after
    local account = change_hold(number, hold, hold.amount, hold.settled + micros)
    account.resolved = account.resolved + micros
  end
end

-- The first win is charged, until the first bill replaces it. Says whether the bid is new.
local function charge(bid, is_bill, campaign, day, nanos)
  local earlier = charges.get(bid)
  -- A billed bid is `true`; a won bid is the nanos that it was charged.
  if earlier == true or (earlier and not is_bill) then
    return false
  end
  charges.set(bid, is_bill or nanos)
  local account, more = account_on(campaign, day), nanos - (earlier or 0)
  add(account.spent, 0, more)
  if account.day == day then
    add(account.day_spent, 0, more)
  end
  account.wins, account.bills = account.wins + (earlier and 0 or 1), account.bills + (is_bill and 1 or 0)
  account.won = max(0, account.won + more / 1000)
  return not earlier
end

local function apply_notices(state, notices)
  local charged, last_due = {}, 0
  for _, notice in ipairs(notices) do
    local bid, kind, campaign, day, settles, nanos = unpack(notice)
    local due = tonumber(string.sub(bid, 1, 8), 16) * 1000
    -- Older bids are in the totals already, and can no longer be told from their repeats.
    if due >= state.horizon then
      if settles > 0 then
        settle(bid, due, campaign, day, settles)
      end
      if kind ~= 'loss' and charge(bid, kind == 'bill', campaign, day, nanos) then
        charged[#charged + 1], last_due = bid, max(last_due, due)
      end
    end
  end
  if #charged > 0 then
    redis.call('ZADD', RETIREMENTS, last_due, table.concat(charged))
  end
end

-- The latest word stands. Any change makes every instance give its holds back and ask again.
local function apply_orders(state, hash, orders)
  for _, order in ipairs(orders) do
    local known = hash.get(order.campaign)
    order.time = order.time or max(now, known and known.time + 1 or 0)
    if not known or order.time > known.time or (order.time == known.time and order.paused and not known.paused) then
      hash.set(order.campaign, order)
      state.recall = call.nonce
    end
  end
end

-- A base is what one ledger says of a campaign's bids before the horizon. Instances that share the ledger
-- each state it, and the statement that covers the most notices stands.
local function apply_base(base)
  local function count(stated, sign)
    local account = account_on(base.campaign, stated.day)
    add(account.spent, sign * stated.spent[1], sign * stated.spent[2])
    if account.day == stated.day then
      add(account.day_spent, sign * stated.day_spent[1], sign * stated.day_spent[2])
    end
    account.wins, account.bills = account.wins + sign * stated.wins, account.bills + sign * stated.bills
  end
  local field = base.ledger .. ':' .. base.campaign
  local earlier = bases.get(field)
  if not earlier or base.wins + base.bills > earlier.wins + earlier.bills then
    if earlier then
      count(earlier, -1)
    end
    count(base, 1)
    bases.set(field, base)
  end
end

local function apply_entries(state, entries)
  for _, hold in ipairs(entries.holds) do
    apply_hold(state, unpack(hold))
  end
  apply_notices(state, entries.notices)
  apply_orders(state, pauses, entries.pauses)
  apply_orders(state, limits, entries.limits)
  for _, base in ipairs(entries.bases) do
    apply_base(base)
  end
end
