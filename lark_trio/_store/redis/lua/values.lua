-- State, timers and logs. Their times are the caller's, as strings, and "" means never.
-- Each call gives a list of places of bytes, or a word for why it was refused.
local VALUES, VALUES_SIZE = prefix .. 'values', prefix .. 'values-size'
local EXPIRIES, TIMERS = prefix .. 'expiries', prefix .. 'timers'
-- Every item of every log, oldest first, and what they count for together.
local ITEMS, LOGS_SIZE = prefix .. 'log-items', prefix .. 'logs-size'
local calls = {}

local function log(name) return prefix .. 'log:' .. name end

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

local function put_value(name, value, expires, due)
  call('HSET', VALUES, name, value)
  call('INCRBY', VALUES_SIZE, #name + #value)
  if expires ~= '' then call('ZADD', EXPIRIES, expires, name) end
  if due ~= '' then call('ZADD', TIMERS, due, name) end
end

local function sweep()
  local names = call('ZRANGE', EXPIRIES, '-inf', request.now, 'BYSCORE', 'LIMIT', 0, request.sweep)
  for _, name in ipairs(names) do delete_value(name) end
  return #names > 0
end

local function next_timer(after)
  return call('ZRANGE', TIMERS, after, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2] or 'inf'
end

-- Handlers that have a backlog to drain may write even to a full server.
local function has_no_space() return is_full and not next(owners) end

local function may_record(receipt)
  if receipt == cjson.null then return true end
  local e, is_known = load(receipt[1])
  return is_ours(e) or not is_known
end

local function keep(receipt)
  if receipt ~= cjson.null and call('EXISTS', event(receipt[1])) == 1 then record(unpack(receipt)) end
end

function calls.read(name)
  local value = read_value(name)
  return {value and blob(value) or nil}
end

function calls.names(start)
  local found = {}
  for _, name in ipairs(call('HKEYS', VALUES)) do
    if string.sub(name, 1, #start) == start and read_value(name) then found[#found + 1] = blob(name) end
  end
  return found
end

-- `only_if` is a word, or the place of the value that it must replace.
function calls.change(name, value, only_if, expires, due, capacity, receipt)
  if not may_record(receipt) then return 'not ours' end
  local before, expired = read_value(name)
  local answer = {before and blob(before) or nil}
  if only_if == 'none' and before or only_if == 'some' and not before or
      type(only_if) == 'number' and before ~= ARGV[only_if] then
    return answer
  end
  if not before then delete_value(name) end
  sweep()
  value = value ~= 0 and ARGV[value]
  local growth = value and (before and #value - #before or #name + #value) or 0
  if growth > 0 and has_no_space() then return 'no space' end
  while growth > 0 and (call('GET', VALUES_SIZE) or 0) + growth > capacity do
    if not sweep() then return 'over capacity' end
  end
  delete_value(name)
  if value then put_value(name, value, expires == 'same' and (expired or '') or expires, due) end
  keep(receipt)
  return answer
end

function calls.due(limit)
  local found = {blob(next_timer('(' .. request.now))}
  for _, name in ipairs(call('ZRANGE', TIMERS, '-inf', request.now, 'BYSCORE', 'LIMIT', 0, limit)) do
    found[#found + 1] = blob(name)
    found[#found + 1] = blob(call('HGET', VALUES, name))
  end
  return found
end

local function cut_logs()
  local bytes, age, overhead = unpack(request.logs)
  for count = 1, math.huge do
    local oldest = call('LINDEX', ITEMS, 0)
    if not oldest then return end
    local id, added, size, name = unpack(cjson.decode(oldest))
    local is_old = tonumber(added) <= request.now - age and count <= request.sweep
    if not is_old and tonumber(call('GET', LOGS_SIZE)) <= bytes then return end
    call('LPOP', ITEMS)
    call('DECRBY', LOGS_SIZE, call('XDEL', log(name), id) * size + #name + overhead)
    if call('XLEN', log(name)) == 0 then call('DEL', log(name)) end
  end
end

function calls.append(name, items, clears, receipt)
  if not may_record(receipt) then return 'not ours' end
  if #items > 0 and has_no_space() then return 'no space' end
  if clears then
    for _, entry in ipairs(call('XRANGE', log(name), '-', '+')) do
      call('DECRBY', LOGS_SIZE, #entry[2][4])
    end
    call('UNLINK', log(name))
  end
  for _, place in ipairs(items) do
    local id, item = next_seq() .. '-0', ARGV[place]
    call('XADD', log(name), id, 'added', request.now, 'item', item)
    call('RPUSH', ITEMS, cjson.encode({id, request.now, #item, name}))
    call('INCRBY', LOGS_SIZE, #item + #name + request.logs[3])
  end
  cut_logs()
  keep(receipt)
  return {}
end

function calls.last(name, limit)
  local entries, found = limit > 0 and call('XREVRANGE', log(name), '+', '-', 'COUNT', limit) or {}, {}
  for i = #entries, 1, -1 do
    if tonumber(entries[i][2][2]) > request.now - request.logs[2] then
      found[#found + 1] = blob(entries[i][2][4])
    end
  end
  return found
end

-- Whoever can read the values could read a key beside them.
function calls.key() return {} end

local function answer_calls()
  local answers = {}
  for i, row in ipairs(request.calls) do answers[i] = calls[row[1]](unpack(row, 2)) end
  return answers
end

function ops.calls() return {answers = answer_calls()} end
