-- An event from its arrival to its end, the dead list, and the upgrade from format 1.
local DEAD, OLD_EVENTS = prefix .. 'dead', prefix .. 'events-1'

local function enqueue(e, desk, payload)
  put_on_desk(e, desk, payload)
  join_line(e)
  call('HSET', event(e.key), 'state', 'pending', 'desk', e.desk, 'seq', e.seq, 'size', e.size,
    'chat', e.chat, 'lent', e.lent, 'line', e.line, 'type', e.type)
end

local function dequeue(e)
  take_off_desk(e)
  leave_line(e)
end

local function finish(key) call('SET', event(key), 'done', 'PX', digits(request.window)) end

-- The desk for a new message, and whether a wait there wants it. `pinning` have any pins.
local function choose_desk(chat, actor, pinning)
  local holder, waiter, host = desk_of_chat(chat), nil, nil
  for _, replica in ipairs(chat ~= '' and pinning or {}) do
    local anyone = 'message ' .. chat .. ' '
    local hits = call('SMISMEMBER', pins(replica), anyone .. actor, anyone, 'chat ' .. chat)
    if hits[1] + hits[2] > 0 then
      if owners[holder] == replica then return holder, true end
      waiter = replica
    elseif hits[3] == 1 then
      host = replica
    end
  end
  if waiter then return home(waiter), true end
  return holder or home(host or me), false
end

local function add(key, kind, chat, actor, line, payload, pinning)
  if call('EXISTS', event(key)) == 1 then return 'known' end
  if is_full then return 'full' end
  local desk, awaited = choose_desk(chat, actor, pinning)
  if owners[desk] ~= me then  -- the caller has seen to its own queue's limits
    local share = awaited and 1.5 or 0.75
    local events, bytes, concurrency = unpack(request.limits)
    if is_crowded(desk, #payload, share * events + concurrency, share * bytes) then
      return 'crowded'
    end
  end
  enqueue({key = key, type = kind, chat = chat, line = line}, desk, payload)
  return owners[desk] == me and 'stored' or 'relayed'
end

-- Returns "lost" or "blocked" if the event may not begin.
local function update(key, state, failures, starts, reason, line, asks)
  local f = redis.pcall('HMGET', event(key), 'state', 'desk', 'seq', 'size', 'chat', 'lent', 'line',
    'type', 'turn')
  if f.err then return 'lost' end  -- it is no hash, as it is done
  if not f[1] then  -- the server has lost it, so the replica's copy is the last
    if state == 'done' then finish(key) end
    return
  end
  local e = {key = key, desk = f[2], seq = f[3], size = f[4], chat = f[5], lent = f[6],
    line = f[7], type = f[8]}
  local turn = f[9] or ''
  if f[1] ~= 'pending' or owners[e.desk] ~= me then return 'lost' end

  if state == 'done' then
    dequeue(e)
    return finish(key)
  elseif state == 'dead' then
    local payload = payload_of(e)
    dequeue(e)
    call('DEL', event(key))
    call('HSET', event(key), 'state', 'dead', 'type', e.type, 'failures', failures,
      'error', reason, 'changed', seconds, 'payload', payload)
    call('ZADD', DEAD, seconds, key)
    return
  end

  if asks ~= '' and tonumber(e.seq) > tonumber(request.furthest[e.desk] or 0) then
    return 'lost'  -- its desk has been away, and the caller may have let go of earlier events
  elseif asks ~= '' and e.lent ~= '' then  -- no wait has taken it, so it goes to its chat's desk
    local payload = payload_of(e)
    dequeue(e)
    enqueue(e, desk_of_chat(e.chat) or home(me), payload)
    return 'lost'
  end
  if line ~= e.line then
    leave_line(e)
    e.line = line
    join_line(e)
  end
  if asks == 'turn' then turn = take_turn(e) and me or 'waits' end
  call('HSET', event(key), 'failures', failures, 'starts', starts, 'line', line, 'turn', turn)
  if asks == 'turn' and turn == 'waits' then return 'blocked' end
end

function ops.dead()
  local records = {}
  for i, key in ipairs(call('ZRANGE', DEAD, request.first, request.last)) do
    local f = fields(call('HGETALL', event(key)))
    records[i] = {key, f.type, f.failures, f.error, f.changed}
    blobs[i] = f.payload
  end
  return {records = records}
end

function ops.revive()
  local key, chat = request.key, request.chat
  if call('ZREM', DEAD, key) == 1 then
    local kind, payload = unpack(call('HMGET', event(key), 'type', 'payload'))
    call('DEL', event(key))
    local e = {key = key, type = kind, chat = chat, line = request.line}
    enqueue(e, desk_of_chat(chat) or home(NOBODY), payload)
    call('HSET', event(key), 'revived', 1)
    save_desks()
  end
  return {}
end

function ops.purge()
  if call('ZREM', DEAD, request.key) == 1 then finish(request.key) end
  return {}
end

function ops.format() return {format = call('GET', KEYS[1])} end

-- The first step of an upgrade. A replica of format 1 that comes back finds a string where its
-- stream was, so its writes fail and it answers 500.
function ops.retire_format_1()
  if call('GET', KEYS[1]) == '1' then
    if call('EXISTS', prefix .. 'events') == 1 then call('RENAME', prefix .. 'events', OLD_EVENTS) end
    call('SET', prefix .. 'events', 'upgraded')
    call('SET', KEYS[1], 2)
  end
  return {}
end

-- Move these events of format 1, unless another replica has, and list the next page of them.
function ops.move_format_1()
  for _, move in ipairs(request.moves) do
    local id, chat, line = unpack(move)
    local entry = call('XRANGE', OLD_EVENTS, id, id)[1]
    if entry then
      local f = fields(entry[2])
      local e = {key = f.key, type = call('HGET', event(f.key), 'type') or '', chat = chat, line = line}
      enqueue(e, desk_of_chat(chat) or home(NOBODY), f.payload)
      call('HDEL', event(f.key), 'id')
      call('XDEL', OLD_EVENTS, id)
    end
  end
  save_desks()
  local ids = {}
  for i, entry in ipairs(call('XRANGE', OLD_EVENTS, '-', '+', 'COUNT', request.count)) do
    ids[i], blobs[i] = entry[1], fields(entry[2]).payload
  end
  if #ids == 0 then call('UNLINK', OLD_EVENTS) end
  return {ids = ids}
end
