-- State and timers. Their times are the caller's, as strings, and "" means never.
local VALUES, VALUES_SIZE = prefix .. 'values', prefix .. 'values-size'
local EXPIRIES, TIMERS = prefix .. 'expiries', prefix .. 'timers'

local function read_value(name)
  local expires = call('ZSCORE', EXPIRIES, name)
  if expires and tonumber(expires) <= tonumber(request.now) then return false end
  return call('HGET', VALUES, name), expires
end

local function delete_value(name)
  local size = #name + call('HSTRLEN', VALUES, name)
  if call('HDEL', VALUES, name) == 1 then call('DECRBY', VALUES_SIZE, size) end
  call('ZREM', EXPIRIES, name)
  call('ZREM', TIMERS, name)
end

local function sweep()
  local names = call('ZRANGE', EXPIRIES, '-inf', request.now, 'BYSCORE', 'LIMIT', 0, request.sweep)
  for _, name in ipairs(names) do delete_value(name) end
  return #names > 0
end

function ops.read()
  blobs[1] = read_value(request.name) or nil
  return {}
end

-- ARGV[2] is the new value, and ARGV[3] the one that it must replace.
function ops.write()
  local name, value = request.name, ARGV[2]
  local before, expires = read_value(name)
  blobs[1] = before or nil
  if request.only_if == 'absent' and before or request.only_if == 'equal' and before ~= ARGV[3] then
    return {}
  end
  if not before then delete_value(name) end
  sweep()
  local growth = before and #value - #before or #name + #value
  if not request.deletes and growth > 0 then
    -- Handlers that have a backlog to drain may write even to a full server.
    if is_full and not next(owners) then return {refused = 'full'} end
    while (call('GET', VALUES_SIZE) or 0) + growth > request.capacity do
      if not sweep() then return {over_capacity = true} end
    end
  end
  delete_value(name)
  if not request.deletes then
    call('HSET', VALUES, name, value)
    call('INCRBY', VALUES_SIZE, #name + #value)
    expires = request.expires == 'same' and (expires or '') or request.expires
    if expires ~= '' then call('ZADD', EXPIRIES, expires, name) end
    if request.due ~= '' then call('ZADD', TIMERS, request.due, name) end
  end
  return {}
end

function ops.due()
  local names = call('ZRANGE', TIMERS, '-inf', request.now, 'BYSCORE', 'LIMIT', 0, request.limit)
  for i, name in ipairs(names) do blobs[i] = call('HGET', VALUES, name) end
  local later = call('ZRANGE', TIMERS, '(' .. request.now, '+inf', 'BYSCORE', 'LIMIT', 0, 1,
    'WITHSCORES')
  return {names = names, next_time = later[2] or 'inf'}
end
