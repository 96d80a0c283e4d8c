-- All that a replica tells the server about its events, and all that it hears, in one call.

-- The events at the caller's desks after its cursors, as far as there is room. The payloads of
-- `fresh` ones, which it has just sent, are left out. Returns them, and whether there are more.
local function read_desks(cursors, fresh, events, bytes)
  local desks, found, more = {}, {}, false
  for desk in pairs(cursors) do desks[#desks + 1] = desk end
  table.sort(desks, function(a, b) return tonumber(cursors[a]) < tonumber(cursors[b]) end)

  local function hand_out(desk, entry)
    local seq, key, payload = string.sub(entry[1], 1, -3), entry[2][2], entry[2][4]
    if fresh[key] then
      found[#found + 1] = {key, seq, fresh[key]}
    else
      local f = call('HMGET', event(key), 'line', 'type', 'failures', 'starts', 'revived')
      local recovered = not is_home(desk, me) or (f[3] or f[5]) ~= false
      found[#found + 1] = {key, seq, f[1] or '', f[2] or '', f[3] or '0', f[4] or '0', recovered}
      blobs[#blobs + 1] = payload
    end
    cursors[desk], events, bytes = seq, events - 1, bytes - #payload
  end

  for _, desk in ipairs(desks) do
    local is_first = true
    repeat
      local count = math.min(100, math.max(events, 0) + 1)
      local page = call('XRANGE', stream(desk), '(' .. cursors[desk] .. '-0', '+', 'COUNT', count)
      for _, entry in ipairs(page) do
        -- A desk's oldest event needs no room: every event in hand may be waiting for it.
        if events > 0 and bytes > 0 or is_first and
            #call('XRANGE', stream(desk), '-', cursors[desk] .. '-0', 'COUNT', 1) == 0 then
          hand_out(desk, entry)
        else
          more, count = true, math.huge
          break
        end
        is_first = false
      end
    until #page < count
  end
  return found, more
end

function ops.exchange()
  -- The server has lost writes, or the caller its lease. Either way its cursors mean nothing.
  if tonumber(call('HGET', ROUNDS, me) or 0) < request.round then return {start_over = true} end
  call('HSET', ROUNDS, me, digits(request.round + 1))
  local living, room = renew_lease(), request.room ~= cjson.null and request.room
  update_pins(unpack(request.pins))
  if room and room[3] then adopt_a_desk(living) end

  local answer = {lost = {}, blocked = {}, added = {}, cursors = {}, pending = {}, more = true}
  for _, asking in ipairs({false, true}) do  -- first those that may free a line
    for _, row in ipairs(request.updates) do
      local verdict = (row[7] ~= '') == asking and update(unpack(row))
      if verdict and asking then table.insert(answer[verdict], row[1]) end
    end
  end

  local pinning, fresh = {}, {}
  for replica in pairs(#request.additions > 0 and living or {}) do
    if call('EXISTS', pins(replica)) == 1 then pinning[#pinning + 1] = replica end
  end
  for i, row in ipairs(request.additions) do
    local key, kind, chat, actor, line = unpack(row)
    answer.added[i] = add(key, kind, chat, actor, line, ARGV[i + 1], pinning)
    if answer.added[i] == 'stored' then fresh[key] = line end
  end
  save_desks()
  nudge_waiting()

  answer.unblocked = call('SMEMBERS', nudges(me))
  if #answer.unblocked > 0 then call('DEL', nudges(me)) end
  for desk, owner in pairs(owners) do
    if owner == me then answer.cursors[desk] = request.cursors[desk] or '0' end
  end
  -- The caller must let go of what it has lost before it can be handed that again.
  if room and #answer.lost == 0 then
    answer.pending, answer.more = read_desks(answer.cursors, fresh, room[1], room[2])
  end
  return answer
end
