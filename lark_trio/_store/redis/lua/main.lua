-- The end of the script: the checks before every operation, and then that.

local function run()
  local format = call('GET', KEYS[1]) or '3'
  if format ~= '3' and not (request.upgrades and (format == '1' or format == '2')) then
    return {refused = 'format', format = format}
  end

  -- A full server refuses a script's first write if it may take memory, and no later one. So that a
  -- backlog can drain, the script goes on after a harmless write, and refuses new events itself.
  local probe = redis.pcall('SET', KEYS[1], 3, 'NX')
  if probe and probe.err then
    if not string.find(probe.err, 'OOM') then error(probe) end
    is_full = true
    call('DEL', prefix .. 'nothing')
    call('SET', KEYS[1], 3, 'NX')
  end

  -- A caller counts the calls that it has given up on. The network may deliver one of those late,
  -- and it must not undo a later one.
  local fence = prefix .. 'fence:' .. me
  local given_up = tonumber(call('GET', fence) or 0)
  if request.given_up < given_up then return {refused = 'late'} end
  if request.given_up > given_up then call('SET', fence, request.given_up, 'EX', 3600) end

  local answer = ops[request.op]()
  save_partitions()
  if last_seq then call('SET', prefix .. 'seq', digits(last_seq)) end
  return answer
end

table.insert(blobs, 1, cjson.encode(run()))
return blobs
