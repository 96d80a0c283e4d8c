-- What wakes a waiting event. A wait is known by its event's key and its own name, as JSON.
local DEADLINES = prefix .. 'deadlines'

local function waits_of(key) return prefix .. 'waits:' .. key end
local function waits_at(address) return prefix .. 'address:' .. address end

local function close_wait(key, name)
  local id, addresses = cjson.encode({key, name}), call('HGET', waits_of(key), name)
  if not addresses then return end
  for _, address in ipairs(cjson.decode(addresses)) do call('ZREM', waits_at(address), id) end
  call('ZREM', DEADLINES, id)
  call('HDEL', waits_of(key), name)
end

local function open_wait(key, name, addresses, deadline)
  local id = cjson.encode({key, name})
  for _, address in ipairs(addresses) do call('ZADD', waits_at(address), next_seq(), id) end
  call('ZADD', DEADLINES, deadline, id)
  call('HSET', waits_of(key), name, cjson.encode(addresses))
end

local function close_waits(key)
  for _, name in ipairs(call('HKEYS', waits_of(key))) do close_wait(key, name) end
end

local function waiter(id)
  local key = cjson.decode(id)[1]
  return key, call('HGET', event(key), 'partition')
end

-- The partition of the newest wait at these addresses, if there is one.
local function partition_of_waiter(addresses)
  for _, address in ipairs(addresses) do
    local newest = call('ZRANGE', waits_at(address), 0, 0, 'REV')[1]
    if newest then return select(2, waiter(newest)) end
  end
end

local function ours_among(ids, keys)
  for _, id in ipairs(ids) do
    local key, partition = waiter(id)
    if owners[partition] == me then keys[#keys + 1] = key end
  end
  return keys
end

local function our_waiters(addresses)
  local keys = {}
  for _, address in ipairs(addresses) do
    ours_among(call('ZRANGE', waits_at(address), 0, request.max_waiters - 1, 'REV'), keys)
  end
  return keys
end

local function overdue()
  local past = call('ZRANGE', DEADLINES, '-inf', request.now, 'BYSCORE', 'LIMIT', 0, request.max_overdue)
  local later = call('ZRANGE', DEADLINES, '(' .. request.now, '+inf', 'BYSCORE', 'LIMIT', 0, 1,
    'WITHSCORES')
  return ours_among(past, {}), later[2] or 'inf'
end
