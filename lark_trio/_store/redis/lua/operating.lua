-- What an operator asks and changes, and the counts for the metrics.
local DESCRIBED = {'state', 'type', 'chat', 'user', 'handler', 'failures', 'starts', 'error', 'came',
  'changed', 'seq'}
-- As `remember` writes them.
local REMEMBERED = {'changed', 'came', 'type', 'chat', 'user', 'handler', 'failures', 'error'}

local function describe(key)
  local e, found = {key = key}, redis.pcall('HMGET', event(key), unpack(DESCRIBED))
  if found.err then
    local _, known = pcall(cjson.decode, call('GET', event(key)))
    for i, name in ipairs(type(known) == 'table' and REMEMBERED or {}) do e[name] = known[i] end
    e.state = 'done'
  else
    for i, name in ipairs(DESCRIBED) do e[name] = found[i] end
  end
  return e
end

-- Those of these events that have the state and the user that are asked for.
local function describe_all(keys)
  local events = {}
  for _, key in ipairs(keys) do
    local e = describe(key)
    if e.state and (request.state == '' or e.state == request.state) and
        (request.user == '' or e.user == request.user) then
      events[#events + 1], e.waits = e, {}
      for _, name in ipairs(call('HKEYS', waits_of(key))) do
        local stored = call('HGET', journal(key), name)
        e.waits[name] = stored and blob(stored) or nil
      end
    end
  end
  return events
end

-- The sorted sets that hold the keys of the events in a state.
local function sets_of(state)
  if state ~= 'pending' then return {state == 'dead' and DEAD or WAITING} end
  local sets = {}
  for partition in pairs(owners) do sets[#sets + 1] = queue(partition) end
  return sets
end

function calls.tally()
  local found = {}
  for _, state in ipairs({'pending', 'waiting', 'dead'}) do
    local count, since = 0, 'inf'
    for _, set in ipairs(sets_of(state)) do
      local first = call('ZRANGE', set, 0, 0)[1]
      local its = first and call('HGET', event(first), state == 'dead' and 'changed' or 'came')
      count = count + call('ZCARD', set)
      if its and (since == 'inf' or tonumber(its) < tonumber(since)) then since = its end
    end
    found[#found + 1] = blob(digits(count))
    found[#found + 1] = blob(since)
  end
  return found
end

function ops.keys()
  local keys = {}
  for _, set in ipairs(sets_of(request.state)) do
    for _, key in ipairs(call('ZRANGE', set, 0, -1)) do keys[#keys + 1] = key end
  end
  return {keys = keys}
end

function ops.describe() return {events = describe_all(request.keys)} end

function ops.search()
  local cursor, keys = unpack(call('SCAN', request.cursor, 'MATCH', request.pattern, 'COUNT', request.count))
  for i, name in ipairs(keys) do keys[i] = string.sub(name, #event('') + 1) end
  return {cursor = cursor, events = describe_all(keys)}
end

function ops.payload()
  local payload = redis.pcall('HGET', event(request.key), 'payload')
  blob(type(payload) == 'string' and payload or '')
  return {}
end

function ops.values()
  local cursor, found = unpack(call('HSCAN', VALUES, request.cursor, 'MATCH', request.pattern,
    'COUNT', request.count))
  local values = {}
  for name, value in pairs(fields(found)) do
    values[#values + 1] = {name, #value, call('ZSCORE', EXPIRIES, name) or 'inf',
      call('ZSCORE', TIMERS, name) or 'inf'}
  end
  return {cursor = cursor, values = values}
end

function ops.revive()
  local key, chat = request.key, request.chat
  if call('ZREM', DEAD, key) == 0 then return {is_made = false} end
  for _, name in ipairs(call('HKEYS', journal(key))) do
    if string.sub(name, 1, 1) == request.doubt then call('HDEL', journal(key), name) end
  end
  call('HDEL', event(key), 'versions', 'origin')
  call('HSET', event(key), 'failures', 0, 'starts', 0, 'error', '', 'changed', request.now)
  local e = {key = key, chat = chat, line = request.line, size = call('HSTRLEN', event(key), 'payload')}
  place(e, unclaimed(call('HGET', event(key), 'type'), chat))
  ring(owners[e.partition])
  return {is_made = true}
end

function ops.purge()
  if call('ZREM', DEAD, request.key) == 0 then return {is_made = false} end
  local e = describe(request.key)
  call('UNLINK', journal(e.key))
  remember(e.key, e.came, e.type, e.chat, e.user, e.handler, e.failures, request.reason)
  return {is_made = true}
end

function ops.cancel()
  local e = load(request.key)
  if not e or e.state ~= 'waiting' then return {is_made = false} end
  local owner = owners[e.partition]
  call('ZREM', WAITING, e.key)
  bury(e)
  call('HSET', event(e.key), 'state', 'dead', 'error', request.reason, 'changed', request.now)
  if call('ZSCORE', REPLICAS, owner) then
    call('SADD', cancelled(owner), e.key)
    ring(owner)
  end
  return {is_made = true}
end
