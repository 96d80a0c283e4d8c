-- All that a replica tells the server, and all that it hears, in one call.

-- An event as `Pending` has it, and its size. `fresh` are the additions of this very call.
local function hand_out(key, fresh)
  local f = call('HMGET', event(key), 'seq', 'addresses', 'line', 'moves_on', 'partition', 'starts')
  local asks = (f[4] or '') ~= '' or not is_home(f[5], me) or f[6] ~= false
  local row = {key, f[1], our_waiters(cjson.decode(f[2] or '[]')), asks, f[3]}
  if fresh[key] then return row, fresh[key] end
  local g = call('HMGET', event(key), 'type', 'payload', 'came', 'failures', 'origin')
  local records, size = call('HGETALL', journal(key)), #g[2]
  for i = 2, #records, 2 do size, records[i] = size + #records[i], blob(records[i]) end
  local origin = g[5] ~= me and living[g[5]] and g[5] or ''
  row[6] = {g[1] or '', blob(g[2]), g[3] or '0', g[4] or '0', f[6] or '0', records, origin}
  return row, size
end

-- The events in the caller's partitions after its cursors, as far as there is room. Returns them,
-- and whether there are more.
local function read_partitions(cursors, fresh, events, bytes)
  local partitions, found, more = {}, {}, false
  for partition in pairs(cursors) do partitions[#partitions + 1] = partition end
  table.sort(partitions, function(a, b) return tonumber(cursors[a]) < tonumber(cursors[b]) end)
  for _, partition in ipairs(partitions) do
    -- A partition's oldest event needs no room: every event in hand may be waiting for it.
    local oldest = call('ZRANGE', queue(partition), 0, 0)[1]
    local page = oldest and call('ZRANGE', queue(partition), '(' .. cursors[partition], '+inf',
      'BYSCORE', 'LIMIT', 0, math.max(events, 0) + 2) or {}
    for _, key in ipairs(page) do
      if (events <= 0 or bytes <= 0) and key ~= oldest then
        more = true
        break
      end
      local row, size = hand_out(key, fresh)
      found[#found + 1], cursors[partition], events, bytes = row, row[2], events - 1, bytes - size
    end
  end
  return found, more
end

local function apply(rows, asking, answer)
  for _, row in ipairs(rows) do
    local verdict = (row[8] ~= '') == asking and update(unpack(row))
    if verdict then table.insert(answer[verdict], row[1]) end
  end
end

function ops.commit()
  if request.round > 0 and call('EXISTS', dismissal(me)) == 1 then return {dismissed = true} end
  -- The server has lost writes, so the caller's cursors mean nothing.
  if tonumber(call('HGET', ROUNDS, me) or 0) < request.round then return {start_over = true} end
  call('DEL', dismissal(me))
  call('HSET', ROUNDS, me, digits(request.round + 1))
  renew_lease()
  local room = request.room ~= cjson.null and request.room
  if room and not request.profile.stopping then adopt_partitions() end

  local answer = {lost = {}, blocked = {}, passed = {}, added = {}, fetched = {}, cursors = {},
    pending = {}, more = true, overdue = {}, next_deadline = 'inf'}
  for _, key in ipairs(call('SPOP', cancelled(me), request.max_overdue)) do
    if not is_ours(load(key)) then table.insert(answer.lost, key) end  -- unless it is retried already
  end
  apply(request.updates, false, answer)
  answer.answers = answer_calls()
  apply(request.ends, false, answer)
  apply(request.updates, true, answer)  -- last, as the others may have freed their lines
  local fresh = {}
  for i, row in ipairs(request.additions) do
    answer.added[i] = add(unpack(row))
    if answer.added[i] == 'stored' then fresh[row[1]] = #ARGV[row[3]] end
  end
  for _, note in ipairs(request.notes) do post(note[1], note[2], note[3], ARGV[note[4]]) end
  save_partitions()
  nudge_waiting()
  cut_logs()

  answer.notes, answer.unblocked = take_notes(), call('SMEMBERS', nudges(me))
  if #answer.unblocked > 0 then call('DEL', nudges(me)) end
  answer.next_timer, answer.waiting = next_timer('-inf'), call('ZCARD', WAITING)
  for _, key in ipairs(request.fetch) do
    if is_ours(load(key)) then table.insert(answer.fetched, (hand_out(key, {}))) end
  end
  for partition, owner in pairs(owners) do
    if owner == me then answer.cursors[partition] = request.cursors[partition] or '0' end
  end
  -- The caller must let go of what it has lost before it can be handed that again.
  if room and #answer.lost == 0 then
    answer.pending, answer.more = read_partitions(answer.cursors, fresh, room[1], room[2])
    if not answer.more then answer.overdue, answer.next_deadline = overdue() end
  end
  return answer
end
