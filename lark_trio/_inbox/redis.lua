-- One app's inbox. Each call is atomic, and safe to repeat.
-- KEYS[1] is the stream. Every other key shares its prefix, and so its hash tag.
-- ARGV: the operation, the replica, its lease in ms, the dedupe window in ms, then arguments.
local stream = KEYS[1]
local prefix = string.sub(stream, 1, -#'events' - 1)
local op, me, lease, window = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local GROUP = 'replicas'
local now = redis.call('TIME')[1]

local function event(key) return prefix .. 'event:' .. key end

local function fields(list)
  local map = {}
  for i = 1, #list, 2 do map[list[i]] = list[i + 1] end
  return map
end

local function ensure_group()
  if redis.call('EXISTS', stream) == 0 then
    redis.call('XGROUP', 'CREATE', stream, GROUP, '0', 'MKSTREAM')
  end
end

local function renew()
  redis.call('SET', prefix .. 'replica:' .. me, 1, 'PX', lease)
  ensure_group()
end

-- Append an event, and deliver it to `owner` in the same step.
local function enqueue(key, kind, payload, owner)
  local id = redis.call('XADD', stream, '*', 'key', key, 'payload', payload)
  redis.call('XREADGROUP', 'GROUP', GROUP, owner, 'STREAMS', stream, '>')
  redis.call('HSET', event(key), 'state', 'pending', 'id', id, 'type', kind,
    'failures', 0, 'starts', 0, 'error', '', 'changed', now)
end

-- An event's stream id if it is pending, and whether it is pending with us.
local function pending(key)
  local state, id = unpack(redis.call('HMGET', event(key), 'state', 'id'))
  if state ~= 'pending' then return false, false end
  return id, #redis.call('XPENDING', stream, GROUP, id, id, 1, me) == 1
end

local function dequeue(id)
  redis.call('XACK', stream, GROUP, id)
  redis.call('XDEL', stream, id)
end

local function finish(key)
  redis.call('DEL', event(key))
  redis.call('HSET', event(key), 'state', 'done')
  redis.call('PEXPIRE', event(key), window)
end

local function record(key, payload)
  local f = fields(redis.call('HGETALL', event(key)))
  return {key, f.type or '', payload or f.payload, f.failures or '0', f.starts or '0',
    f.error or '', f.changed or now}
end

local function update(key, state, failures, starts, reason)
  if redis.call('EXISTS', event(key)) == 0 then  -- the server lost it: the replica's copy is the last
    if state == 'done' then finish(key) end
    return true
  end
  local id, ours = pending(key)
  if id and state == 'done' then  -- whoever holds it now need not run it again
    dequeue(id)
    finish(key)
  elseif ours then
    redis.call('HSET', event(key), 'state', state, 'failures', failures, 'starts', starts,
      'error', reason, 'changed', now)
    if state == 'dead' then
      local entry = redis.call('XRANGE', stream, id, id)[1]
      redis.call('HSET', event(key), 'payload', fields(entry[2]).payload)
      redis.call('ZADD', prefix .. 'dead', now, key)
      dequeue(id)
    end
  end
  return ours
end

if op == 'write' then
  renew()
  local verdicts, first_addition = {}, 6 + 5 * tonumber(ARGV[5])
  for i = 6, first_addition - 1, 5 do
    verdicts[#verdicts + 1] = update(unpack(ARGV, i, i + 4)) and 1 or 0
  end
  for i = first_addition, #ARGV, 3 do
    local ours = true
    if redis.call('EXISTS', event(ARGV[i])) == 0 then
      enqueue(ARGV[i], ARGV[i + 1], ARGV[i + 2], me)
    else
      ours = select(2, pending(ARGV[i]))
    end
    verdicts[#verdicts + 1] = ours and 1 or 0
  end
  return verdicts

elseif op == 'claim' then
  renew()
  local room, own_too, ids = tonumber(ARGV[5]), ARGV[6] == '1', {}
  for _, consumer in ipairs(redis.call('XINFO', 'CONSUMERS', stream, GROUP)) do
    local c = fields(consumer)
    local gone = redis.call('EXISTS', prefix .. 'replica:' .. c.name) == 0
    local count = 0
    if gone then
      count = math.min(c.pending, room)
      room = room - count
    elseif own_too and c.name == me then
      count = c.pending
    end
    if count > 0 then
      for _, entry in ipairs(redis.call('XPENDING', stream, GROUP, '-', '+', count, c.name)) do
        ids[#ids + 1] = entry[1]
      end
    elseif gone and c.pending == 0 then
      redis.call('XGROUP', 'DELCONSUMER', stream, GROUP, c.name)
    end
  end
  local records = {}
  for _, id in ipairs(ids) do
    local entry = redis.call('XCLAIM', stream, GROUP, me, 0, id)[1]
    if entry then
      local f = fields(entry[2])
      records[#records + 1] = {id, record(f.key, f.payload)}
    end
  end
  return records

elseif op == 'leave' then
  return redis.call('DEL', prefix .. 'replica:' .. me)

elseif op == 'format' then
  redis.call('SET', prefix .. 'format', ARGV[5], 'NX')
  return redis.call('GET', prefix .. 'format')

elseif op == 'dead' then
  local records = {}
  for i, key in ipairs(redis.call('ZRANGE', prefix .. 'dead', ARGV[5], ARGV[6])) do
    records[i] = record(key)
  end
  return records

elseif redis.call('ZREM', prefix .. 'dead', ARGV[5]) == 0 then
  return 0

elseif op == 'revive' then
  local kind, payload = unpack(redis.call('HMGET', event(ARGV[5]), 'type', 'payload'))
  redis.call('DEL', event(ARGV[5]))
  ensure_group()
  enqueue(ARGV[5], kind, payload, 'revived')  -- a consumer with no lease, so anyone takes it over
  return 1

elseif op == 'purge' then
  finish(ARGV[5])
  return 1
end
