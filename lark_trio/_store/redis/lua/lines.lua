-- A line that spans chats can have events in several partitions. It is a sorted set of their keys, by
-- seq. The one whose turn has begun has the score 0, and so stays first.
local UNROUTED, BEHIND_UNROUTED = '?', prefix .. 'behind-unrouted'

local function line_key(line) return prefix .. 'line:' .. line end

local function first_in(line)
  local key, score = unpack(call('ZRANGE', line_key(line), 0, 0, 'WITHSCORES'))
  return key, tonumber(score) or math.huge
end

-- The lines that have moved in this call.
local moved = {}
-- The seq of the oldest unrouted event, while that is known.
local oldest_unrouted

local function join_line(e)
  if e.line ~= '' then call('ZADD', line_key(e.line), e.seq, e.key) end
  if e.line == UNROUTED then oldest_unrouted = nil end
end

local function leave_line(e)
  if e.line ~= '' then
    call('ZREM', line_key(e.line), e.key)
    moved[e.line] = true
  end
  if e.line == UNROUTED then oldest_unrouted = nil end
end

local function take_turn(e)
  if e.line == '' or e.line == UNROUTED then return true end
  local first, score = first_in(e.line)
  if first ~= e.key and score == 0 then
    -- That turn is over if it was the caller's, or if its replica has been taken over.
    local turn, partition, seq = unpack(call('HMGET', event(first), 'turn', 'partition', 'seq'))
    if turn == me or turn ~= owners[partition] then
      join_line({key = first, line = e.line, seq = seq})
      moved[e.line] = true
      first, score = first_in(e.line)
    end
  end
  oldest_unrouted = oldest_unrouted or select(2, first_in(UNROUTED))
  if first == e.key and oldest_unrouted < score then  -- which may belong before it
    call('ZADD', BEHIND_UNROUTED, e.seq, e.line)
    first = nil
  end
  if first == e.key then
    call('ZADD', line_key(e.line), 0, e.key)
    moved[e.line] = nil  -- nobody needs to be told
  end
  return first == e.key
end

-- Tell the replicas whose events have come to the front.
local function nudge_waiting()
  if moved[UNROUTED] then
    local _, oldest = first_in(UNROUTED)
    local limit = oldest < math.huge and digits(oldest) or '+inf'
    for _, line in ipairs(call('ZRANGE', BEHIND_UNROUTED, 0, limit, 'BYSCORE')) do
      moved[line] = true
    end
    call('ZREMRANGEBYSCORE', BEHIND_UNROUTED, 0, limit)
  end
  for line in pairs(moved) do
    local first = first_in(line)
    local turn, partition = unpack(first and call('HMGET', event(first), 'turn', 'partition') or {})
    if turn == 'waits' and call('ZSCORE', REPLICAS, owners[partition]) then
      call('SADD', nudges(owners[partition]), first)
      ring(owners[partition])
    end
  end
end
