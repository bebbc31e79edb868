import type { TargetedEvent, VNode } from 'preact';
import { useId } from 'preact/hooks';
import type { Json } from '../../src/agent/json';
import { type Edits, type Field, isUnused, textOf } from '../lib/form';
import { label, preview } from '../lib/format';

const MOST_RADIOS = 4;

interface Props {
  field: Field;
  edits: Edits;
  onEdit: (edits: Edits) => void;
  /** It is inside an optional group that has been left empty. */
  idle?: boolean;
}

function choiceLabel(choice: Json): string {
  return typeof choice === 'boolean' ? (choice ? 'Yes' : 'No') : preview(choice);
}

/** The controls for a field and all inside it. */
export function Fields({ field, edits, onEdit, idle }: Props): VNode {
  const id = useId();
  const { control, schema, choices } = field;
  const text = textOf(field, edits);
  const title = (
    <>
      {schema.title ?? label(field.name)}
      {!field.required && <span class="muted"> optional</span>}
    </>
  );
  const hint = schema.description && <small id={`${id}-hint`}>{schema.description}</small>;

  if (control === 'group') {
    const unused = idle || isUnused(field, edits);
    const inner = field.fields.map((each) => (
      <Fields key={each.key} field={each} edits={edits} onEdit={onEdit} idle={unused} />
    ));
    if (field.key === '[]') return <>{inner}</>;
    return (
      <fieldset class="group">
        <legend>{title}</legend>
        {hint}
        {inner}
      </fieldset>
    );
  }

  const common = {
    // An empty string that was given is a value.
    required: field.required && !idle && field.value !== '',
    'aria-describedby': hint ? `${id}-hint` : undefined,
    onInput: ({ currentTarget }: TargetedEvent<HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement>) =>
      onEdit({ ...edits, [field.key]: currentTarget.value }),
  };
  const options = choices.map((choice) => ({ value: JSON.stringify(choice), name: choiceLabel(choice) }));

  if (control === 'choice' && common.required && choices.length <= MOST_RADIOS) {
    return (
      <fieldset class="field">
        <legend>{title}</legend>
        <div class="choices">
          {options.map(({ value, name }) => (
            <label key={value}>
              <input type="radio" name={id} value={value} checked={text === value} {...common} />
              {name}
            </label>
          ))}
        </div>
        {hint}
      </fieldset>
    );
  }
  return (
    <div class="field">
      <label for={id}>
        {title}
        {control === 'json' && <span class="muted"> JSON</span>}
      </label>
      {control === 'choice' ? (
        <select id={id} value={text} {...common}>
          <option value="" />
          {options.map(({ value, name }) => (
            <option key={value} value={value}>
              {name}
            </option>
          ))}
        </select>
      ) : control === 'number' ? (
        <input
          id={id}
          type="number"
          step={schema.type === 'integer' ? 1 : 'any'}
          min={schema.minimum}
          max={schema.maximum}
          value={text}
          {...common}
        />
      ) : (
        <textarea id={id} class={control} rows={1} spellcheck={false} value={text} {...common} />
      )}
      {hint}
    </div>
  );
}
