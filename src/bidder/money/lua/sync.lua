-- One round: an instance checks in, applies its entries and asks for holds.

-- How much is cleared away in one round. It is more than a round can bring.
local MOST_LAPSES, MOST_RETIREMENTS = 2000, 4000
local BID_ID_LENGTH = 28
-- The life of a hold that others may be short of.
local SHORT_LIFE = 1000
-- For a notice's way from the socket to its timestamp, and a bid's way out.
local MARGIN = 1000

-- A hold lapses only when every notice that came within its window is applied. Otherwise a win that is
-- waiting in some journal would be spent twice.
local function lapse_holds(state)
  local numbers = redis.call('ZRANGEBYSCORE', LAPSES, '-inf', state.lapsed - 1, 'LIMIT', 0, MOST_LAPSES)
  for _, number in ipairs(numbers) do
    local hold = holds.get(number)
    local account, difference = change_hold(number, hold, 0, hold.settled)
    account.resolved = account.resolved - difference
    holds.set(number, false)
  end
  call_in_parts('ZREM', LAPSES, numbers)
end

local function retire_charges(state)
  local retired = 0
  while retired < MOST_RETIREMENTS do
    local bids = redis.call('ZRANGEBYSCORE', RETIREMENTS, '-inf', state.horizon - 1, 'LIMIT', 0, 1)[1]
    if not bids then
      return
    end
    for at = 1, #bids, BID_ID_LENGTH do
      charges.set(string.sub(bids, at, at + BID_ID_LENGTH - 1), false)
    end
    retired = retired + #bids / BID_ID_LENGTH
    redis.call('ZREM', RETIREMENTS, bids)
  end
end

-- A hold's amount and life. One that lasts takes about a hundredth of what is left, so that an instance whose
-- traffic stops starves nobody. A brief one takes up to an eighth, or what the waiting bids need.
local function slice(demand, room)
  local life = floor(max(SHORT_LIFE, min(call.life, 1000 * room / 100 / max(1, demand.per_second))))
  local wanted = max(demand.least, min(demand.most, demand.per_second * life / 1000))
  local amount = min(room, max(demand.waiting, min(wanted, room / 8)))
  return amount, amount > room / 50 and SHORT_LIFE or life
end

local function grant(ask)
  local terms = ask.terms
  local account = account_on(terms.campaign, day_of(now))
  -- The share that is won follows the last few thousand bids.
  local fading = min(1, 5000 * terms.need / max(1, account.resolved))
  account.resolved, account.won = account.resolved * fading, account.won * fading

  local room, pace = allowance(terms, account)
  -- A hold that exists was closed by its owner, who had given up on this call.
  local refusal = obstacle(terms, room, pace) or (holds.get(ask.number) and 'spent')
  if refusal then
    return {refused = {why = refusal, may_return = account.held > 0}}
  end
  local amount, life = slice(ask.demand, room)
  amount = max(1, floor(min(amount, pace) / terms.need)) * terms.need
  life = min(life, midnight_before(account.day + 1) - now)
  local due = math.ceil((now + life + ask.window + MARGIN) / 1000) * 1000
  change_hold(ask.number, new_hold(ask.number, terms.campaign, account.day, due), amount, 0)
  return {granted = {amount = amount, day = account.day, life = life, due = due}}
end

local function paused_campaigns()
  local list = {}
  for _, packed in ipairs(redis.call('HVALS', PAUSES)) do
    list[#list + 1] = packed ~= '' and cmsgpack.unpack(packed) or nil
  end
  return unless_empty(list)
end

local state = current_state()
local objected = objection(state)
if objected then
  save(state)
  return cjson.encode({objection = objected})
end

recall_peers(state)
local caller, lacks_bases = check_in(state)
apply_entries(state, call.entries)
local dropped = drop_the_absent(state)
if not state.open then
  open_if_all_are_ready(state)
end

local replies = {}
if state.open then
  local mark, stored = least_marks(state)
  state.lapsed = max(state.lapsed, mark)
  state.horizon = max(state.horizon, floor((stored - me.memory) / 1000) * 1000)
  lapse_holds(state)
  retire_charges(state)
  for index, ask in ipairs(call.asks) do
    replies[index] = grant(ask)
  end
end
save(state)

local peers, awaited = {}, {}
for id, member in pairs(state.members) do
  if id ~= me.id then
    peers[#peers + 1] = {id = id, joined = member.joined, leaves = member.leaves}
    awaited[#awaited + 1] = not (state.open or member.ready or member.leaves) and id or nil
  end
end
return cjson.encode({answer = {
  now = now, epoch = state.epoch, open = state.open, lapsed = state.lapsed, horizon = state.horizon,
  since = min(state.lapsed, caller.mark), lacks_bases = lacks_bases,
  peers = unless_empty(peers), awaited = unless_empty(awaited), dropped = unless_empty(dropped),
  recall = state.recall, pauses = me.recall ~= state.recall and paused_campaigns() or nil,
  replies = unless_empty(replies),
}})
