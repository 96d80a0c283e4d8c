-- An event from its arrival to its end, and the dead list.
local DEAD, WAITING = prefix .. 'dead', prefix .. 'waiting'
local FIELDS = {'state', 'partition', 'seq', 'size', 'chat', 'holds', 'line', 'turn', 'type', 'user',
  'came', 'moves_on', 'versions', 'handler', 'error'}

-- The second result says whether the server knows the key at all. A done event is no hash.
local function load(key)
  local found, e = redis.pcall('HMGET', event(key), unpack(FIELDS)), {key = key}
  if found.err or not found[1] then return nil, found.err ~= nil end
  for i, name in ipairs(FIELDS) do e[name] = found[i] or '' end
  return e, true
end

local function is_ours(e)
  return e and (e.state == 'pending' or e.state == 'waiting') and owners[e.partition] == me
end

-- One that is only for a wait in this partition `moves_on` to its chat's if no wait takes it.
local function place(e, partition, is_for_wait)
  e.seq = e.seq or next_seq()
  join_partition(e, partition)
  join_line(e)
  local moves_on = is_for_wait and e.chat ~= '' and e.holds == '' and '1' or ''
  call('HSET', event(e.key), 'state', 'pending', 'partition', partition, 'seq', e.seq,
    'size', e.size, 'chat', e.chat, 'holds', e.holds, 'line', e.line, 'moves_on', moves_on)
end

-- The partition for an event that no replica has stored. A timer's is for whoever handles it.
local function unclaimed(kind, chat)
  if string.sub(kind or '', 1, 6) ~= 'timer:' then return partition_of_chat(chat) or home(NOBODY) end
  return home(NOBODY .. ' ' .. kind, kind)
end

local function move(e, partition)
  leave_partition(e)
  leave_line(e)
  e.seq = nil
  place(e, partition)
end

local function remember(key, ...)
  call('SET', event(key), cjson.encode({request.now, ...}), 'PX', digits(request.window))
end

local function finish(e, handler, failures)
  leave_partition(e)
  leave_line(e)
  close_waits(e.key)
  call('UNLINK', journal(e.key))
  remember(e.key, e.came, e.type, e.chat, e.user, handler, failures, e.error)
end

local function bury(e)
  leave_partition(e)
  close_waits(e.key)
  call('HDEL', event(e.key), 'partition')
  call('ZADD', DEAD, request.now, e.key)
end

local function record(key, records)
  for _, pair in ipairs(records) do
    if pair[2] == 0 then
      call('HDEL', journal(key), pair[1])
    else
      call('HSET', journal(key), pair[1], ARGV[pair[2]])
    end
  end
end

local function add(key, kind, payload, chat, user, addresses, line, is_callback, is_wanted)
  if call('EXISTS', event(key)) == 1 then return 'known' end
  if is_full then return 'full' end
  payload = ARGV[payload]
  local awaited, host = partition_of_waiter(addresses), is_wanted and me or other_bot('')
  if not (awaited or host) then return 'refused' end
  local partition = awaited or living[host].role == '' and partition_of_chat(chat) or home(host)
  local is_mine = owners[partition] == me
  if not is_mine then  -- the caller has seen to its own queue's limits
    local share = (awaited or is_callback) and 1.5 or 0.75
    local events, bytes, concurrency = unpack(request.limits)
    if is_crowded(partition, #payload, share * events + concurrency, share * bytes) then
      return 'refused'
    end
  end
  call('HSET', event(key), 'type', kind, 'payload', payload, 'user', user, 'came', request.now,
    'addresses', cjson.encode(addresses), 'origin', is_callback and me or '')
  place({key = key, chat = chat, line = line, size = #payload}, partition, awaited and not is_callback)
  if is_callback and not is_mine then post(owners[partition], key, 'forwarded', '') end
  return is_mine and 'stored' or is_callback and 'forwarded' or 'relayed'
end

local function pass_on(e)
  local versions = e.versions .. ' ' .. request.profile.version
  local replica = other_bot(versions)
  if replica then
    call('HSET', event(e.key), 'versions', versions)
    move(e, home(replica))
  end
  return replica
end

-- Returns "lost", "passed" or "blocked" if the event does not go on here, or not yet.
local function update(key, state, failures, starts, reason, handler, line, asks, passes, records,
    waits, takes)
  local e, is_known = load(key)
  if not is_known then  -- the server has lost it, so the replica's copy is the last
    if state == 'done' then remember(key) end
    return
  end
  if e and e.state == 'dead' and state == 'dead' then return end  -- the first answer was lost
  if not is_ours(e) then return 'lost' end

  if e.state == 'waiting' then call('ZREM', WAITING, key) end
  record(key, records)
  for _, wait in ipairs(waits) do
    close_wait(key, wait[1])
    if wait[2] then open_wait(key, unpack(wait)) end
  end
  for _, other in ipairs(takes) do
    local taken = load(other)
    if is_ours(taken) then finish(taken, 'the run of ' .. key, 0) end
  end
  if passes and pass_on(e) then return 'passed' end
  if state == 'done' then return finish(e, handler, failures) end
  if asks ~= '' and e.moves_on ~= '' then
    move(e, partition_of_chat(e.chat) or home(request.profile.role == '' and me or other_bot('') or NOBODY))
    return 'lost'
  end

  if state ~= 'pending' then line = '' end
  if line ~= e.line then
    leave_line(e)
    e.line, e.turn = line, ''
    join_line(e)
  end
  if state == 'dead' then
    bury(e)
  elseif state == 'waiting' then
    dequeue(e)
    call('ZADD', WAITING, e.seq, key)
  elseif e.state == 'waiting' then
    enqueue(e)
  end
  if asks == 'turn' then e.turn = take_turn(e) and me or 'waits' end
  call('HSET', event(key), 'state', state, 'failures', failures, 'starts', starts, 'line', line,
    'error', reason ~= '' and reason or e.error, 'handler', handler ~= '' and handler or e.handler,
    'turn', e.turn, 'changed', request.now)
  if asks == 'turn' and e.turn == 'waits' then return 'blocked' end
end
