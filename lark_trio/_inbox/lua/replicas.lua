-- Who is alive, what each one waits for, and the notes between them.
local REPLICAS, ROUNDS = prefix .. 'replicas', prefix .. 'rounds'
local NOTE_LIFE = 5000

local function pins(replica) return prefix .. 'pins:' .. replica end
local function nudges(replica) return prefix .. 'nudges:' .. replica end
local function bell(replica) return prefix .. 'bell:' .. replica end

local function post(replica, body)
  local oldest = digits(milliseconds - NOTE_LIFE)
  local id = call('XADD', bell(replica), 'MINID', oldest, '*', 'body', body)
  call('PEXPIRE', bell(replica), NOTE_LIFE)
  return id
end

-- Tell a replica that an exchange would bring it news.
local rung = {[me] = true}
local function ring(replica)
  if not rung[replica] then
    rung[replica] = true
    post(replica, '')
  end
end

local function dismiss(replica)
  call('ZREM', REPLICAS, replica)
  call('HDEL', ROUNDS, replica)
  call('UNLINK', pins(replica), nudges(replica), bell(replica))
end

-- Leases run by a clock that nearly stands still while nobody calls. So after an outage of the
-- server, the living have time to renew theirs. Returns the living.
local function renew_lease()
  local clock = prefix .. 'clock'
  local last, now = unpack(call('HMGET', clock, 'last', 'now'))
  local longest_step = math.max(request.lease / 3, request.lease - 7000)
  now = (now or 0) + math.max(0, math.min(milliseconds - (last or 0), longest_step))
  call('HSET', clock, 'last', digits(milliseconds), 'now', digits(now))
  call('ZADD', REPLICAS, digits(now + request.lease), me)
  local living = {}
  for replica, expiry in pairs(fields(call('ZRANGE', REPLICAS, 0, -1, 'WITHSCORES'))) do
    if tonumber(expiry) < now then dismiss(replica) else living[replica] = true end
  end
  return living
end

local function update_pins(clear, added, removed)
  if clear then call('UNLINK', pins(me)) end
  for _, pin in ipairs(added) do call('SADD', pins(me), pin) end
  for _, pin in ipairs(removed) do call('SREM', pins(me), pin) end
end

function ops.leave()
  dismiss(me)
  for _, replica in ipairs(call('ZRANGE', REPLICAS, 0, -1)) do ring(replica) end
  return {}
end

function ops.find()
  local others, pinned, listed = {}, {}, {}
  for _, replica in ipairs(call('ZRANGE', REPLICAS, 0, -1)) do
    if replica ~= me then others[#others + 1] = replica end
  end
  for _, pin in ipairs(request.pins) do
    for _, replica in ipairs(others) do
      if not listed[replica] and call('SISMEMBER', pins(replica), pin) == 1 then
        pinned[#pinned + 1], listed[replica] = replica, true
      end
    end
  end
  return {pinned = pinned, others = others}
end

function ops.post() return {id = post(request.replica, ARGV[2])} end

function ops.take()
  local is_stale = milliseconds - string.match(request.id, '%d+') > NOTE_LIFE / 2
  local removed = call('XDEL', bell(request.replica), request.id) == 1
  return {taken = removed and not (is_stale and request.replica == me)}
end
