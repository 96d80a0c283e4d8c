-- From formats 1 and 2 to 3. Each step is atomic, and any number of replicas may take it.
local UPGRADING, OLD_EVENTS, OLD_DESKS = prefix .. 'upgrading', prefix .. 'events-1', prefix .. 'desks'

function ops.format()
  local about = redis.pcall('INFO', 'cluster')
  if type(about) == 'string' and string.find(about, 'cluster_enabled:1') then
    return {refused = 'cluster'}
  end
  local heard = call('EXISTS', REPLICAS) == 1 and call('HGET', prefix .. 'clock', 'last') or '0'
  return {format = call('GET', KEYS[1]), is_upgrading = call('EXISTS', UPGRADING) == 1,
    heard = heard, silence = milliseconds - heard}
end

-- From here on, an old replica that comes back answers 500. One of format 2 is refused. One of
-- format 1 finds a string where its stream was.
function ops.retire()
  local format = call('GET', KEYS[1])
  if format == '1' then
    if call('EXISTS', prefix .. 'events') == 1 then call('RENAME', prefix .. 'events', OLD_EVENTS) end
    call('SET', prefix .. 'events', 'upgraded')
  end
  if format ~= '3' then
    call('UNLINK', CHATS, SIZES, REPLICAS, ROUNDS, prefix .. 'behind-unsorted')
    call('MSET', KEYS[1], 3, UPGRADING, 1)
  end
  return {}
end

local function old_stream()
  for _, desk in ipairs(call('HKEYS', OLD_DESKS)) do
    if call('XLEN', prefix .. 'desk:' .. desk) > 0 then return prefix .. 'desk:' .. desk end
    call('UNLINK', prefix .. 'desk:' .. desk)
    call('HDEL', OLD_DESKS, desk)
  end
  return OLD_EVENTS
end

-- Move these events, unless another replica has, and list the next page of them.
function ops.move_events()
  for _, row in ipairs(request.moves) do
    local stream, id, chat, user, line = unpack(row)
    local entry = call('XRANGE', stream, id, id)[1]
    if entry then
      local f = fields(entry[2])
      local seq, old_line, starts = unpack(call('HMGET', event(f.key), 'seq', 'line', 'starts'))
      call('HDEL', event(f.key), 'id', 'desk', 'lent', 'revived', 'turn')
      call('HSET', event(f.key), 'payload', f.payload, 'user', user, 'came', request.now,
        'starts', math.max((starts or 0) - 1, 0))
      local e = {key = f.key, seq = seq or nil, chat = chat, line = old_line or line, size = #f.payload}
      place(e, unclaimed(call('HGET', event(f.key), 'type'), chat))
      call('XDEL', stream, id)
    end
  end
  local stream, page, size = old_stream(), {}, 0
  local entries = call('XRANGE', stream, '-', '+', 'COUNT', 1)
  while entries[1] and #page < request.count and size < request.bytes do
    local id, f = entries[1][1], fields(entries[1][2])
    page[#page + 1], size = {stream, id, f.key, blob(f.payload)}, size + #f.payload
    entries = call('XRANGE', stream, '(' .. id, '+', 'COUNT', 1)
  end
  return {page = page}
end

-- Rename these timers, and list the next page of them.
function ops.rename_timers()
  for _, pair in ipairs(request.renames) do
    local value, due = call('HGET', VALUES, pair[1]), call('ZSCORE', TIMERS, pair[1])
    if value and due then
      delete_value(pair[1])
      put_value(pair[2], value, '', due)
    end
  end
  if request.cursor == cjson.null then
    call('UNLINK', UPGRADING, OLD_EVENTS)
    return {}
  end
  local cursor, found = unpack(call('ZSCAN', TIMERS, request.cursor, 'COUNT', request.count))
  local page = {}
  for name in pairs(fields(found)) do page[#page + 1] = {name, blob(call('HGET', VALUES, name))} end
  return {page = page, cursor = cursor}
end
