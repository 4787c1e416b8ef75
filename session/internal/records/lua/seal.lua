-- Runs the last step of a Login, which makes the freeze of the old session final.
-- The keys and ARGV[1…3] are described in record.lua.
-- ARGV[4]  the successor's ID, as freeze.lua returned it
-- Reply    {'sealed'}, or {'lapsed'} if the freeze is over or the session has ended

local successor = ARGV[4]

local record = read_record()
if not record or not record.stage or record.stage == 'ended' then return {'lapsed'} end
if record.successor.id ~= successor or record.freeze_end <= now() then return {'lapsed'} end
if record.stage == 'frozen' then retire(record, 'sealed') end
return {'sealed'}
